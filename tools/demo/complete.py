"""An ordinary PyTorch program: distilgpt2 continues a sentence, on the device that is named."""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, logging

MODEL = "distilbert/distilgpt2"
PROMPT, TOKENS = "The old graphics card still", 4


def main() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    device = sys.argv[1]
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).to(device)
    prompt = tokenizer(PROMPT, return_tensors="pt").to(device)
    tokens = model.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)[0].tolist()
    print(repr(tokenizer.decode(tokens)), tokens[-TOKENS:])


if __name__ == "__main__":
    main()
