"""A small llama model with seeded weights, for the demo and the tests. Its text means nothing."""

import string
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

# Q4_K needs rows that are multiples of 256.
WIDTH, LAYERS, VOCABULARY = 256, 2, 512
SPECIAL = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def write_vocabulary(writer: gguf.GGUFWriter) -> None:
    syllables = [
        f"▁{a}{b}{c}" for c in ("", "n", "r") for a in "bdfghjklmnprstvwz" for b in "aeiou"
    ]
    words = [*string.ascii_lowercase, *syllables][: VOCABULARY - len(SPECIAL)]
    kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_add_space_prefix(False)
    writer.add_token_list(SPECIAL + words)
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * len(words))


def write(path: Path, seed: int, feed_forward: int, head_size: int = 64) -> Path:
    """Writes the model with F16 matrices."""
    heads = WIDTH // head_size
    kv_heads = max(heads // 2, 1)
    random = np.random.RandomState(seed)  # its stream is the same in every NumPy
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(feed_forward)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    write_vocabulary(writer)

    def matrix(rows: int, columns: int, scale: float = 1) -> NDArray[np.float16]:
        return random.normal(0, scale / columns**0.5, (rows, columns)).astype(np.float16)

    def add_norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", random.uniform(0.5, 1.5, WIDTH).astype(np.float32))

    # The embedding is small beside what the layers add, so that they decide each token.
    writer.add_tensor("token_embd.weight", matrix(VOCABULARY, WIDTH, 8))
    shapes = {
        "attn_q": (WIDTH, WIDTH, 2),
        "attn_k": (WIDTH * kv_heads // heads, WIDTH, 1),
        "attn_v": (WIDTH * kv_heads // heads, WIDTH, 1),
        "attn_output": (WIDTH, WIDTH, 1),
        "ffn_gate": (feed_forward, WIDTH, 1),
        "ffn_up": (feed_forward, WIDTH, 1),
        "ffn_down": (WIDTH, feed_forward, 1),
    }
    for layer in range(LAYERS):
        add_norm(f"blk.{layer}.attn_norm")
        add_norm(f"blk.{layer}.ffn_norm")
        for name, shape in shapes.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", matrix(*shape))
    add_norm("output_norm")
    output = matrix(VOCABULARY, WIDTH)
    output[: len(SPECIAL)] = 0  # so that the text is printable and does not end
    writer.add_tensor("output.weight", output)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
