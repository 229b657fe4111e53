"""A penalty holds the old weights or outputs. Most keep nothing of the classes themselves."""

from onceseen_trainer.learners.trained.method import PENALISED, TrainedNetwork

REGULARISED = {
    "lwf": TrainedNetwork(
        "regularised.lwf:Lwf", "Distils the old outputs (Li 2016)", "nothing", switches=PENALISED
    ),
    "lwf-mc": TrainedNetwork(
        "regularised.lwf_mc:LwfMc",
        "Distils each old output by itself (Rebuffi 2017)",
        "nothing",
        switches=("penalty",),
    ),
    "lwm": TrainedNetwork(
        "regularised.lwm:Lwm",
        "Distils the old outputs and attention (Dhar 2019)",
        "class means, one covariance",
        switches=PENALISED,
    ),
    "adam-nscl": TrainedNetwork(
        "regularised.adam_nscl:AdamNscl",
        "Steps where old inputs have no energy (Wang 2021)",
        "class means, a covariance per layer",
        switches=("softmax",),
    ),
    "ewc": TrainedNetwork(
        "regularised.ewc:Ewc",
        "Holds weights by Fisher information (Kirkpatrick 2017)",
        "an importance per weight",
        switches=PENALISED,
        paper_place="regularised.ewc:PaperEwc",
    ),
    "si": TrainedNetwork(
        "regularised.si:Si",
        "Holds weights by the loss they removed (Zenke 2017)",
        "an importance per weight",
        switches=PENALISED,
    ),
    "mas": TrainedNetwork(
        "regularised.mas:Mas",
        "Holds weights by the output's length (Aljundi 2018)",
        "an importance per weight",
        switches=PENALISED,
    ),
    "scp": TrainedNetwork(
        "regularised.scp:Scp",
        "Holds weights by the mean output (Kolouri 2020)",
        "an importance per weight",
        switches=PENALISED,
    ),
}
