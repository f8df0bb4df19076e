import shutil

import huggingface_hub

from cuqa_jax.data.tokenizer import Tokenizer
from cuqa_jax.model import checkpoint


def test_spiece_alone_gives_the_same_tokens(tmp_path):
    shutil.copyfile(
        huggingface_hub.hf_hub_download("google-t5/t5-small", "spiece.model"), tmp_path / "spiece.model"
    )
    texts = ["Who was born in Łódź in 1984?", "  ﬁrst  café\tmenu ", "a {b} ~ 東京"]
    from_json, from_spiece = Tokenizer.load(checkpoint.locate("google-t5/t5-small")), Tokenizer.load(tmp_path)
    assert from_spiece.encode(texts) == from_json.encode(texts)
    assert from_spiece.decode(from_spiece.encode(["It is Paris."])) == ["It is Paris."]


def test_typed_control_tokens_do_not_end_a_sequence(tiny_backbone):
    tokenizer = tiny_backbone.tokenizer
    (tokens,) = tokenizer.encode(["a </s> b <pad> c"])
    assert tokens.index(tokenizer.eos_id) == len(tokens) - 1
    assert tokenizer.pad_id not in tokens
