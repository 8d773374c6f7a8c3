"""Small llama models with seeded weights, and one letter for each token."""

import string

import gguf
import numpy as np

LETTERS = string.ascii_letters + string.digits
# Q4_K needs rows that are multiples of 256.
WIDTH, HEADS, KV_HEADS, VOCABULARY = 256, 4, 2, 512


def write_vocabulary(writer):
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = [f"▁{number}" for number in range(VOCABULARY - len(special) - len(LETTERS))]
    kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_token_list([*special, *LETTERS, *words])
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (VOCABULARY - len(special)))
    return len(special)


def write(path, seed=1, feed_forward=512, layers=2):
    random = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(feed_forward)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    special = write_vocabulary(writer)

    def matrix(rows, columns, scale=1.0):
        return (random.normal(0, scale / columns**0.5, (rows, columns))).astype(np.float16)

    def add_norm(name):
        writer.add_tensor(f"{name}.weight", random.uniform(0.5, 1.5, WIDTH).astype(np.float32))

    # The embedding is small beside what the layers add, so that they decide each token.
    writer.add_tensor("token_embd.weight", matrix(VOCABULARY, WIDTH, 8))
    shapes = {
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (WIDTH * KV_HEADS // HEADS, WIDTH),
        "attn_v": (WIDTH * KV_HEADS // HEADS, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_gate": (feed_forward, WIDTH),
        "ffn_up": (feed_forward, WIDTH),
        "ffn_down": (WIDTH, feed_forward),
    }
    for layer in range(layers):
        add_norm(f"blk.{layer}.attn_norm")
        add_norm(f"blk.{layer}.ffn_norm")
        for name, shape in shapes.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", matrix(*shape, 2 if name == "attn_q" else 1))
    add_norm("output_norm")
    output = matrix(VOCABULARY, WIDTH)
    output[:special] = 0  # so that the text is printable and does not end
    writer.add_tensor("output.weight", output)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
