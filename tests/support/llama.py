"""A program on conda-forge's llama.cpp that prints its logits, and small models for it."""

import runpy

import cc
from places import SOURCE, fetched

write_model = runpy.run_path(str(SOURCE / "tools/demo/llama_model.py"))["write"]

_PRINT_LOGITS = r"""
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  llama_token tokens[256];
  if (argc != 5 || atoi(argv[3]) > 256) return 2;
  struct llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (model == NULL) return 1;

  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = 256;
  settings.n_threads = settings.n_threads_batch = 1;
  if (strcmp(argv[2], "on") == 0) settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  if (strcmp(argv[2], "off") == 0) settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_context* context = llama_init_from_model(model, settings);
  if (context == NULL) return 1;

  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  int count = atoi(argv[3]);
  for (int i = 0; i < count; ++i) tokens[i] = (7 + 37 * i) % vocabulary;
  for (int step = 0; step < atoi(argv[4]); ++step) {
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0) return 1;
    const float* logits = llama_get_logits_ith(context, -1);
    count = 1;
    tokens[0] = 0;
    for (int i = 0; i < vocabulary; ++i) {
      printf("%.9g%c", logits[i], i + 1 < vocabulary ? ' ' : '\n');
      if (logits[i] > logits[tokens[0]]) tokens[0] = i;
    }
  }
  llama_free(context);
  llama_model_free(model);
  return 0;
}
"""


def logits_program(folder):
    """It takes a model, "on", "off" or "default" for flash attention, and tokens to read and make."""
    home = fetched("llama.cpp")
    flags = f"-I{home}/include", "-Wl,--allow-shlib-undefined"
    return cc.program(
        folder / "llama_logits", _PRINT_LOGITS, *flags, *cc.linked_to(home / "lib/libllama.so")
    )
