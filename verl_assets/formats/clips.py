"""Decoding video and audio with FFmpeg, to learn that a trainer will be able to."""

import io
from typing import IO, Any, Literal

import numpy as np

from verl_assets.errors import RowError, missing_extra

Stream = Literal["video", "audio"]

# By FFmpeg's name. Playlists are not among them: they would open other files and URLs.
_SUFFIXES = {
    "mov": "mp4",
    "matroska": "mkv",
    "mpegts": "ts",
    "mpeg": "mpg",
    "asf": "wmv",
    "nistsphere": "sph",
    **{name: name for name in ("avi", "flv", "gif", "ogg", "wav", "flac", "mp3", "aac", "aiff")},
    **{name: name for name in ("amr", "au", "caf", "w64")},
}
_STATE_THEIR_LENGTH = ("mov", "matroska")
_WEBM_CODECS = {"vp8", "vp9", "av1", "opus", "vorbis"}


def _av() -> Any:
    try:
        import av
    except ModuleNotFoundError as error:
        raise missing_extra("media", "Reading video and audio") from error
    return av


def decoded_suffix(file: IO[bytes], kind: Stream) -> str:
    """The suffix that suits the content. It decodes all, as a truncated file has a sound header."""
    av, options = _av(), {"format_whitelist": ",".join(_SUFFIXES)}
    try:
        with av.open(file, "r", options=options, metadata_errors="replace") as container:
            if not (streams := getattr(container.streams, kind)):
                raise RowError(f"bad_{kind}", f"it has no {kind} stream")
            return _decoded(container, streams[0], kind)
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RowError(f"bad_{kind}", f"it does not decode as {kind}: {cause}") from error


def _decoded(container: Any, stream: Any, kind: Stream) -> str:
    frames, end = 0, 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index:
            frames += len(packet.decode())
    name, codec = container.format.name.partition(",")[0], stream.codec_context
    stated = (container.duration or 0) / 1e6 if name in _STATE_THEIR_LENGTH else 0
    if not frames:
        raise RowError(f"bad_{kind}", f"its {kind} stream is empty")
    if end < 0.9 * stated - 0.2:
        raise RowError(f"bad_{kind}", f"it is truncated, at {end:.1f} of its {stated:.1f} seconds")
    is_webm = name == "matroska" and codec.codec.canonical_name in _WEBM_CODECS
    return "webm" if is_webm else _SUFFIXES[name]


def as_wav(samples: Any, rate: Any) -> bytes:
    """The Hub's decoded audio, `array` and `sampling_rate`, as 32-bit samples in a file."""
    av = _av()
    try:
        planes = np.atleast_2d(np.asarray(list(samples), np.float32))
        planes = np.ascontiguousarray(planes.T if len(planes) > planes.shape[1] else planes)
        layout = {1: "mono", 2: "stereo"}.get(len(planes), f"{len(planes)}c")
        frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
        frame.sample_rate = int(rate)
        file = io.BytesIO()
        with av.open(file, "w", format="wav", options={"fflags": "+bitexact"}) as container:
            stream = container.add_stream("pcm_f32le", rate=int(rate), layout=layout)
            container.mux([*stream.encode(frame), *stream.encode(None)])
    except (av.FFmpegError, TypeError, ValueError, OverflowError) as error:
        raise RowError(
            "bad_audio", f"`array` and `sampling_rate` are not audio: {error}"
        ) from error
    return file.getvalue()
