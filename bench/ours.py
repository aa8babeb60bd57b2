"""tfckpt's sides of the jobs that several rows share, by front end."""

import tfckpt
from sides import Call, Driver, command


def loads(path):
    return {"C": Driver("read", "load", path), "Python": Call(tfckpt.load, path)}


def flags(target, options):
    """Python's keywords as the options of the command and of drivers/write.c."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in {"output": target, **options}.items()
    ]


def saves(source, arrays, target, **options):
    """`source` is a checkpoint of the same arrays, for the C driver to start from."""
    return {
        "C": Driver("write", "save", source, *flags(target, options)),
        "Python": Call(tfckpt.save, arrays, target, **options),
    }


def writes(verb, source, target, in_python=None, **options):
    """A job from a path, or a list of them, to a target. By default Python has the same verb."""
    arguments = [verb, *(source if isinstance(source, list) else [source]), *flags(target, options)]
    return {
        "C": Driver("write", *arguments),
        "Python": in_python or Call(getattr(tfckpt, verb), source, target, **options),
        "command": command(*arguments),
    }
