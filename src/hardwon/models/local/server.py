"""The program that serves a GGUF file. It lives exactly as long as its standard input stays open.

Its own process keeps a crash in llama.cpp from taking the run along, and lets Ctrl-C stop it at once.
It reads its key from the first line of stdin, and answers with its address on stdout.
"""

import os
import sys


def serve(weights: str, context_tokens: int) -> None:
    """Serve a GGUF file on loopback until standard input is closed."""
    import xllamacpp

    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints must not pass for the address.
    settings = xllamacpp.CommonParams()
    settings.model.path = weights
    settings.hostnames, settings.port = ["127.0.0.1"], 0
    settings.api_keys = [sys.stdin.readline().strip()]
    settings.ui = settings.endpoint_slots = settings.warmup = False
    settings.verbosity = 1
    settings.n_ctx = context_tokens
    settings.cache_ram_mib = 2048  # Holds each role's prefix while another role has the turn.
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = _threads()
    if all(device["name"] == "CPU" for device in xllamacpp.get_device_info()):
        # There it slows writing, and reading a short text after a cached prefix, by a third.
        settings.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # Guess three tokens ahead from text already seen. Checking four costs a CPU little more than one.
    settings.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_MOD]
    guess = settings.speculative.ngram_mod
    guess.n_match, guess.n_min, guess.n_max = 4, 3, 3
    server = xllamacpp.Server(settings)
    answer.write(f"{server.listening_address}\n")
    answer.flush()
    sys.stdin.read()
    os._exit(0)  # A clean shutdown would wait for the reply under way.


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Past four, half of them are usually hyperthreads or efficiency cores, which slow the others down.
    return cores if cores <= 4 else min(max(4, cores // 2), 16)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
