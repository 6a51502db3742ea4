"""vLLM loads this while it is itself being imported, so it must not import vLLM."""


def platform_name():
    return "sleeping_platform.SleepingPlatform"
