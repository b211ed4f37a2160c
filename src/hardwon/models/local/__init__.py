"""The embedded model: a GGUF file, served by llama.cpp on loopback."""
