"""GGUF files of a decider, written by llama.cpp's own tools as a third party would run them."""
