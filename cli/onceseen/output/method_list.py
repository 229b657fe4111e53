"""The methods, as `onceseen methods` lists them."""

from collections import defaultdict

from onceseen.output.terminal import say
from onceseen_trainer.learners.catalogue import every_method


def print_methods() -> None:
    groups, methods = defaultdict(list), every_method()
    for name, method in sorted(methods.items(), key=lambda pair: pair[1].replay_only):
        groups["Only in replay. " * method.replay_only + method.heading].append(name)
    for heading, names in groups.items():
        say(heading)
        for name in names:
            method = methods[name]
            say(f"  {name:<14}{method.summary}")
            say(f"  {'':<14}Keeps {method.keeps}. Cost: {method.cost}.")
        say("")
    say("x4 means four images through the network for each one given.")
    say("On photos, pass, il2a, afc-po and vae train only an adapter, and cost far less than this.")
    say("The default is prototype, and docs/explanation/methods.md helps to choose.")
