"""Why a request to Hugging Face failed, whether to ask again, and what to tell the user."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from speech.errors import GatedError, ModelError

FAILURES = (OSError, httpx.HTTPError, errors.HFValidationError)
MAX_WAIT_SECONDS = 10  # a longer rate limit is reported, not waited for
TOKENS = "https://huggingface.co/settings/tokens"


def status_of(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def is_temporary(error: BaseException) -> bool:
    if status := status_of(error):
        return (status in (408, 429) or status >= 500) and retry_after(error) <= MAX_WAIT_SECONDS
    return isinstance(error, httpx.TransportError)


def retry_after(error: BaseException) -> int:
    """The seconds that the server asks us to wait, or 0."""
    if not isinstance(error, errors.HfHubHTTPError):
        return 0
    headers = error.response.headers
    if (limit := parse_ratelimit_headers(headers)) and not limit.remaining:
        return limit.reset_in_seconds
    return int(seconds) if (seconds := headers.get("retry-after", "")).isdecimal() else 0


@contextmanager
def explained(repo: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        # The client wraps the cause when it has no cached copy to fall back on.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        raise _explain(repo, cause or error) from error


def _explain(repo: str, error: BaseException) -> ModelError:
    status = status_of(error)
    if status == 429 or isinstance(error, errors.EgressLimitError):
        when = f"in {seconds} s" if (seconds := retry_after(error)) else "in a few minutes"
        return ModelError(
            f"Hugging Face's rate limit stops the download of {repo}. Try again {when}. "
            "The limit is higher with HF_TOKEN set."
        )
    if isinstance(error, errors.GatedRepoError) or status == 403:
        unsure = " If it has no licence to accept, a proxy or firewall may be in the way."
        return GatedError(
            f"Hugging Face refused access to {repo}. Accept its licence at https://huggingface.co/{repo}, "
            f"make a read token at {TOKENS}, set HF_TOKEN to it and start the app again."
            + ("" if isinstance(error, errors.GatedRepoError) else unsure)
        )
    if status == 401 and not isinstance(error, errors.RepositoryNotFoundError):
        return ModelError(f"Hugging Face does not accept the token. Set HF_TOKEN to a new one from {TOKENS}.")
    if status in (401, 404) or isinstance(error, errors.HFValidationError):
        return ModelError(f"Hugging Face has no repository {repo} with the files needed. Check the name.")
    if status:
        return ModelError(f"Hugging Face answers with error {status} for {repo}. Try again later.")
    if isinstance(error, OSError) and error.errno:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space, or set HF_HOME to another disk."
            return ModelError(f"The disk is too full for {repo}. {advice}")
        place = f"{constants.HF_HUB_CACHE}: {error.strerror}"
        return ModelError(f"{repo} cannot be saved in {place}. Set HF_HOME to another folder.")
    offline = isinstance(error, errors.OfflineModeIsEnabled)
    advice = "Unset HF_HUB_OFFLINE." if offline else "Check the network."
    return ModelError(f"{repo} is not downloaded yet, and Hugging Face cannot be reached. {advice}")
