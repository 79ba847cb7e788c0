"""Photos that are given as one person."""

from dataclasses import replace

import pytest

from ostec import OstecError
from ostec.perception.photo import AnnotatedImage, Photo


def test_strangers_photo_is_refused_by_name_unless_allowed(engine, draft, london):
    photos = {"front.jpg": (68, 3), "stranger.jpg": (20, 3), "profile.jpg": (68, 5)}
    sources, settings = (
        [AnnotatedImage(Photo(london(*key), name)) for name, key in photos.items()],
        replace(draft, method="plain"),
    )
    with pytest.raises(OstecError, match=r"stranger\.jpg.*--allow-different-people"):
        engine.fit_head(sources, settings)
    assert len(engine.fit_head(sources[:2], replace(settings, allow_different_people=True)).views) == 2
