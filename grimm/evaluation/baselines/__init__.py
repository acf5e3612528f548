"""Reference models. Only `embeddings` and `triplets` import torch."""
