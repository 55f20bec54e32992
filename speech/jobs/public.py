"""Runs a public visitor's job within their quota."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from time import perf_counter

from speech.engine import Settings
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone
from speech.errors import BusyError, InputError
from speech.library.visitors import Guest
from speech.models.catalogue import CATALOGUE
from speech.runtime.context import Out

CLOCK_CHECK_SECONDS = 0.25
STORAGE_CHECK_SECONDS = 1.0


async def within_quota(
    guest: Guest,
    job: Callable[[EngineContext], Awaitable[Out]],
    microphone: Microphone | None,
    stores: bool,
    context: EngineContext,
) -> Out:
    """A job that `stores` its work ends when the guest's storage is full."""
    is_call = microphone is not None and microphone.commands is not None
    context = replace(context, check_fetch=partial(_check_listed, context.models.settings))
    with ExitStack() as held:
        held.enter_context(guest.quota.holding(guest.identity, "pieces of work"))
        if microphone:
            held.enter_context(
                guest.quota.holding(guest.identity, "call" if is_call else "live transcription")
            )
        if stores:
            await context.io(guest.check_storage)
        async with asyncio.TaskGroup() as tasks:
            watchers = [tasks.create_task(_watch_storage(context, guest))] if stores else []
            if microphone:
                watchers.append(tasks.create_task(_watch_clock(context, guest, is_call)))
            result = await job(context)
            for watcher in watchers:
                watcher.cancel()
    return result


async def _watch_storage(context: EngineContext, guest: Guest) -> None:
    while True:
        await asyncio.sleep(STORAGE_CHECK_SECONDS)
        await context.io(guest.check_storage)


async def _watch_clock(context: EngineContext, guest: Guest, is_call: bool) -> None:
    while True:
        await asyncio.sleep(CLOCK_CHECK_SECONDS)
        stream, limits = context.activity, guest.quota.limits
        if is_call and perf_counter() - stream.ready_at > limits.call_seconds:
            raise BusyError(f"This public app ends a call after {limits.call_seconds / 60:g} minutes.")
        if perf_counter() - max(stream.ready_at, stream.active_at) > limits.idle_seconds:
            raise InputError(f"This public app ends a stream after {limits.idle_seconds:g} s without audio.")


def _check_listed(settings: Settings, repo: str, files: Sequence[str], name: str) -> None:
    """A visitor reads and downloads only what the page offers, or what the owner has named."""
    specs = [spec for spec in CATALOGUE.values() if spec.repo == repo]
    offered = {file for spec in specs for file in spec.files}
    offered |= {file for spec in specs for preset in spec.voices.listed for file in preset.files}
    named = name in (*CATALOGUE, *settings.approved, *settings.defaults.values(), settings.chat)
    if not (named or (specs and set(files) <= offered)):
        raise InputError("This public app offers only the models and voices that it lists.")
