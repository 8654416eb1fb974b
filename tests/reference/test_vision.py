"""An imported SmolVLM sees a picture as transformers does in float32, with its own resizing and template."""

import base64
import io
from pathlib import Path

import harness
import numpy as np
import pytest
import torch
import transformers
from comparison import TOLERANCE, TOP
from harness import Server, prompt_length, user
from huggingface_hub import constants, snapshot_download
from PIL import Image, ImageDraw, ImageFont
from tiny_tokenizers import TOKENIZERS, VOCABULARY_SIZE
from transformers import AutoModelForImageTextToText, Idefics3Processor, PreTrainedTokenizerFast

# The default processor runs on torchvision, which lacks the Lanczos filter that the model asks for.
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

REPOSITORY = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What does it say?"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}{{ ':' if m.content[0].type == 'image' else ': ' }}"
    "{% for block in m.content %}{{ '<image>' if block.type == 'image' else block.text }}{% endfor %}"
    "<|im_end|>{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)


def file_of(image: Image.Image, form: str = "PNG") -> bytes:
    image.save(file := io.BytesIO(), form)
    return file.getvalue()


def ask(server: Server, file: bytes, question: str = QUESTION) -> dict:
    picture = {"type": "image_url", "image_url": {"url": base64.b64encode(file).decode()}}
    return server.chat(
        [user([picture, {"type": "text", "text": question}])], n_probs=TOP, n_predict=8, ignore_eos=False
    )


def largest_difference(
    reply: dict, model, processor, file: bytes, question: str = QUESTION, **options
) -> float:
    """The most that a top logprob differs from the model's, at any token of the reply."""
    steps = reply["choices"][0]["logprobs"]["content"]
    messages = [user([{"type": "image"}, {"type": "text", "text": question}])]
    prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=prompt, images=[Image.open(io.BytesIO(file))], return_tensors="pt", **options)
    assert prompt_length(reply) == inputs.input_ids.shape[1]
    tokens = torch.tensor([inputs.input_ids[0].tolist() + [step["id"] for step in steps[:-1]]])
    with torch.inference_mode():
        logits = model(tokens, pixel_values=inputs.pixel_values, logits_to_keep=len(steps)).logits[0]
    largest = 0.0
    for step, expected in zip(steps, logits.log_softmax(-1), strict=True):
        ours = torch.tensor([entry["logprob"] for entry in step["top_logprobs"]])
        by_token = ours - expected[[entry["id"] for entry in step["top_logprobs"]]]
        largest = max(largest, torch.cat([by_token, ours - expected.topk(TOP).values]).abs().max().item())
    print(f"{inputs.pixel_values.shape[1]} tiles: top logprobs differ by at most {largest:.4f}")
    return largest


@pytest.fixture(scope="module", params=["Idefics3", "SmolVLM"])
def tiny(request, tmp_path_factory):
    """A random checkpoint that cuts a picture into at most 4 by 4 tiles, its model and its processor."""
    folder = tmp_path_factory.mktemp("vision")
    places = [f"<row_{row}_col_{column}>" for row in range(1, 5) for column in range(1, 5)]
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=TOKENIZERS["smollm"](), eos_token="</s>")
    tokenizer.add_tokens(["<global-img>", "<|im_end|>", *places], special_tokens=True)
    sizes = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 32}}
    images = Idefics3ImageProcessorPil(**sizes, image_mean=[0.4, 0.5, 0.6], image_std=[0.3, 0.4, 0.5])
    processor = Idefics3Processor(images, tokenizer, image_seq_len=16, chat_template=TEMPLATE)
    processor.save_pretrained(folder)

    layers = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{request.param}Config")(
        text_config=layers | {"vocab_size": VOCABULARY_SIZE},
        vision_config=layers | {"image_size": 32, "patch_size": 4},
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    model = AutoModelForImageTextToText.from_config(config).eval()
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("norm.weight" in name or "norm1.w" in name), std=0.12)
    model.save_pretrained(folder)
    return folder, model, processor


def noise(size: tuple[int, int], seed: int = 0) -> bytes:
    """A picture in which any other filter, or a shift by part of a pixel, would show."""
    return file_of(Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)))


def test_a_tiny_checkpoint_agrees_on_pictures_of_any_shape(serve, tiny):
    folder, model, processor = tiny
    server = serve("-m", f"{folder}:F16")
    for size in [(128, 128), (200, 150), (150, 200), (33, 47), (517, 130), (3, 400), (400, 303), (2, 2)]:
        assert largest_difference(ask(server, noise(size)), model, processor, noise(size)) <= TOLERANCE, size
    other = noise((200, 150), seed=1)
    assert largest_difference(ask(server, noise((200, 150))), model, processor, other) > TOLERANCE


@pytest.mark.parametrize(("max_tokens", "longest_edge"), [(80, 64), (79, 32)])
def test_a_limit_on_tokens_is_a_smaller_longest_edge(serve, tiny, max_tokens, longest_edge):
    folder, model, processor = tiny
    file = noise((200, 150))
    reply = ask(serve("-m", f"{folder}:F16", "--image-max-tokens", max_tokens), file)
    assert largest_difference(reply, model, processor, file, size={"longest_edge": longest_edge}) <= TOLERANCE


def load(snapshot: Path):
    # This class runs tokenizer.json as it is. AutoTokenizer would drop its step that splits digits.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(snapshot)
    images = Idefics3ImageProcessorPil.from_pretrained(snapshot)
    processor = Idefics3Processor(images, tokenizer, image_seq_len=64, chat_template=tokenizer.chat_template)
    return AutoModelForImageTextToText.from_pretrained(snapshot, dtype=torch.float32), processor


def test_the_real_model_reads_a_sign_with_the_default_settings(serve, monkeypatch):
    try:
        snapshot = Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{REPOSITORY} cannot be downloaded: {error}")
    # A wide picture has 5 tiles, where a square one has 17 and takes that much longer.
    sign = Image.radial_gradient("L").resize((937, 211)).convert("RGB")
    ImageDraw.Draw(sign).text((60, 50), "Fresh bread today", "orange", ImageFont.load_default(96))
    file = file_of(sign, "JPEG")
    monkeypatch.setattr(harness, "TIMEOUT_S", 600)  # The encoder takes a teraflop.
    reply = ask(serve("-hf", REPOSITORY, "--offline", env={"HF_HUB_CACHE": constants.HF_HUB_CACHE}), file)
    assert "fresh bread" in reply["choices"][0]["message"]["content"].lower()
    assert largest_difference(reply, *load(snapshot), file) <= 0.1
