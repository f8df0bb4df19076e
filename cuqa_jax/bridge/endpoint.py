"""An OpenAI-compatible chat endpoint as the LLM."""

import os
import urllib.parse
from typing import Any

from cuqa_jax.bridge.extra import library
from cuqa_jax.bridge.llm import LLM, LLMError
from cuqa_jax.errors import InputError

KEY_VARIABLE = "CUQA_LLM_KEY"
DEFAULT_BUDGET = 10_000


def _checked(url: str) -> str:
    # The message never repeats the address, which may hold a secret.
    try:
        parts = urllib.parse.urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("The endpoint must be a whole address that starts with http:// or https://.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(f"The endpoint must hold no user, password or query. Put a key in {KEY_VARIABLE}.")
    return url.rstrip("/")


def _client(url: str, key: str, timeout: float, retries: int) -> Any:
    openai = library("openai")
    # The client's own variables describe an account at OpenAI, which this endpoint must not hear of.
    custom = [line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    unsent = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], openai.Omit())
    return openai.OpenAI(
        base_url=url,
        api_key=key,
        timeout=timeout,
        max_retries=retries,
        default_headers=unsent | {"Authorization": f"Bearer {key}"},
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def endpoint_llm(
    model: str,
    url: str,
    *,
    key: str | None = None,
    answer_tokens: int = 32,
    budget: int | None = DEFAULT_BUDGET,
    cache: str | os.PathLike[str] | None = None,
    workers: int = 8,
    timeout: float = 60,
    retries: int = 6,
) -> LLM:
    """Replies from the chat API at `url`, at temperature 0.

    Args:
        key: By default, the variable `CUQA_LLM_KEY`. A server that needs none gets a placeholder.
        retries: How often the client tries again after a rate limit, a timeout or a server's error.
    """
    url, key = _checked(url or ""), (key or os.getenv(KEY_VARIABLE, "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The endpoint's key holds a character that cannot be sent.")
    client, failure = _client(url, key or "unset", timeout, retries), library("openai").OpenAIError

    def without_key(text: str) -> str:
        return text.replace(key, "[key]") if key else text

    def ask(prompt: str) -> str:
        try:
            response = client.chat.completions.with_raw_response.create(
                model=model,
                messages=[{"role": "user", "content": prompt}],
                temperature=0,
                max_tokens=answer_tokens,
            )
            body = response.http_response.json() if response.http_response.content.strip() else {}
            return (body.get("choices") or [{}])[0].get("message", {}).get("content") or ""
        except failure as error:
            reason = without_key(str(error))[:300]  # a server may quote the key that it refused
        except (ValueError, AttributeError, LookupError):
            reason = "its reply is not a chat completion."
        raise LLMError(f"The LLM at {url} failed: {reason}")

    return LLM(
        lambda prompts: [ask(prompt) for prompt in prompts],
        f"chat {url} {model} {answer_tokens}",
        budget=budget,
        cache=cache,
        batch_size=1,
        workers=workers,
        empty_retries=2,
    )
