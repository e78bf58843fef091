import os

OFF = set(os.environ.get("OFF", "").split(","))


def off(name):
    return name in OFF
