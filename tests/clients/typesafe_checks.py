# Runs after the recipe for TypeSafe's SDK, which makes `client`.
# ruff: noqa: F821
import typesafe_sdk as sdk

assert response.request_id.startswith("req_")
assert [model.name for model in client.models.list().models] == ["starter"]

# Over 1,024 bytes, so the SDK compresses it with zstd.
questions = {
    "one": sdk.Choice(criteria={"only": None}),
    "rubric": sdk.Score(instructions="How angry?", criteria=[{"level": "calm"}, ["furious"]]),
    "bare": sdk.Noul(criteria={"true": "a complaint", "false": "praise"}),
}
long = client.system_one(state={"ticket": "My parcel never came. " * 50}, questions=questions)
assert long.raw_http_response.request.headers["content-encoding"] == "zstd"
assert long.answers["one"].probabilities == {"only": 1}
assert list(long.answers["rubric"].legend.values()) == [{"level": "calm"}, ["furious"]]

# A whole GIF of one pixel.
PIXEL = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
for state, asked, words in [
    ("s", sdk.Score(instructions="How?", criteria=list("abcdefghijk")), "1 to 10 levels"),
    ([sdk.Image(PIXEL)], team, "text only"),
]:
    try:
        client.system_one(state=state, questions={"q": asked})
    except sdk.TypeSafeUnprocessableEntityError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"not refused: {words}")
