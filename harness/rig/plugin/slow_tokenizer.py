"""Makes tokenizing a text sleep, as a huge prompt would hold a thread on a host with many cores."""

import os
import time


def install():
    if not (seconds := float(os.environ.get("SLEEPING_TOKENIZE_SECONDS", 0))):
        return
    from vllm.renderers.base import BaseRenderer

    tokenize = BaseRenderer._tokenize_text_prompt

    def slowly(*args, **kwargs):
        time.sleep(seconds)
        return tokenize(*args, **kwargs)

    BaseRenderer._tokenize_text_prompt = slowly
