"""The peer for one question as a whole process: python torch_script.py MODEL ADAPTER QUESTION"""

import sys

import peft
import transformers

if __name__ == "__main__":
    name, adapter, question = sys.argv[1:]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = peft.PeftModel.from_pretrained(transformers.AutoModelForSeq2SeqLM.from_pretrained(name), adapter)
    tokens = model.generate(**tokenizer(question, return_tensors="pt"), max_new_tokens=128)
    print(tokenizer.decode(tokens[0], skip_special_tokens=True))
