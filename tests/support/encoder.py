def write_tiny_encoder(folder):
    """A timm model with random weights. It is quick, and good enough to tell digits apart."""
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", zero_init_last=False)
    network.pretrained_cfg |= {"input_size": (3, 32, 32), "mean": (0.5,) * 3, "std": (0.25,) * 3}
    timm.models.save_for_hf(network, folder, safe_serialization=True)
    return folder
