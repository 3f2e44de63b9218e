"""Verdicts on pages that are drawn here, a line of text under another."""

import hashlib
import io
import random

import pytest
from PIL import Image, ImageDraw

from previewer.server.reviews.verdict import is_identical, judge
from previewer.server.tours.captures import Box, Capture, Layout, Line, Problem, Shot

SITE = "https://shop.example.test"
TEXT = ["Shop", "Welcome to the shop today", "Free delivery on Mondays", "Imprint"]


@pytest.fixture
def page(tmp_path):
    def page(lines=TEXT, colour="black", ball=None, problems=()):
        """A line with a break in it is two rows high. `ball` is a position on a canvas."""
        picture, placed, top = Image.new("RGB", (390, 400), "white"), [], 0
        draw = ImageDraw.Draw(picture)
        for text in lines:
            bottom = top + 32 * len(text.splitlines())
            draw.text((8, top + 10), text, fill=colour if top == 0 else "black")
            placed.append(Line(" ".join(text.split()), Box(0, top + 8, 390, bottom - 8)))
            top = bottom
        if ball is not None:
            draw.rectangle((ball, 360, ball + 10, 370), fill="black")
        picture.save(png := io.BytesIO(), "PNG")
        (path := tmp_path / hashlib.sha256(png.getvalue()).hexdigest()).write_bytes(png.getvalue())
        media = [Box(0, 350, 390, 380)]
        layout = Layout(url=SITE, height=400, lines=placed, media=media, moving=[], links=[])
        return Capture(200, problems=problems, shots={"phone": Shot(layout, path)})

    return page


def verdict(before, after, usual=(), is_new=False):
    return judge(before, after, usual, is_new=is_new)


def with_line(text, at=1, lines=TEXT):
    return [*lines[:at], text, *lines[at + 1 :]]


def test_one_word_is_found_and_marked_where_it_is(page):
    edited = page(with_line("Free delivery on Fridays", 2))
    found = verdict([page()] * 2, [edited] * 2)
    assert found.diff == ["- Free delivery on Mondays", "+ Free delivery on Fridays"]
    (mark,) = found.pictures["after-phone"].marks
    assert found.change == "changed" and mark.top >= 64 and mark.bottom <= 96 and mark.left > 40
    assert is_identical(page(), page()) and not is_identical(page(), edited)


def test_a_colour_is_found_beside_a_clock_and_an_animation(page):
    def at(minute, **style):
        return page(with_line(f"It is 12:{minute} in the shop", 2), ball=minute * 5, **style)

    before = [at(10), at(13)]
    assert verdict(before, [at(40), at(40)]).change == "same"
    found = verdict(before, [at(11, colour="teal"), at(12, colour="teal")])
    assert (found.change, found.diff, found.gaps) == ("changed", [], {"varies"})


def test_a_word_is_found_in_the_same_line_as_a_clock(page):
    before = [page(with_line(f"Hello there, it is 12:0{minute} now")) for minute in (1, 3)]
    assert (
        verdict(before, [page(with_line("Howdy there, it is 12:02 now"))] * 2).change == "changed"
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_text_of_any_length_and_order_hides_no_word_and_is_no_change(page, seed):
    rng = random.Random(seed)

    def capture(lines=TEXT):
        quote = "\n".join(f"{rng.random():f} {rng.random():f}" for _ in range(rng.randint(1, 2)))
        return page([lines[0], quote, *lines[1:3], *rng.sample("ABCDE", 5), lines[3]])

    before = [capture(), capture()]
    assert verdict(before, [capture(), capture()]).change == "same"
    edited = with_line("Welcome to the store today")
    assert (
        "+ Welcome to the store today" in verdict(before, [capture(edited), capture(edited)]).diff
    )


LOGIN = Capture(200, leads_to=f"{SITE}/login?next=/1")


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ([200, 200], [500, 500], "broken"),
        ([200, 200], [None, None], "broken"),
        ([200, 200], [403, 403], "broken"),
        ([404], [500, 500], "broken"),
        ([200, 200], [404, 404], "removed"),
        ([404], [200, 200], "added"),
        ([500, 500], [200, 200], "changed"),
        ([LOGIN, LOGIN], [200, 200], "changed"),
        ([LOGIN], [Capture(200, leads_to=f"{SITE}/login?next=/2")], "same"),
        ([500], [502], "same"),
        # A link with a token that only the base's first tour had, and a page that timed out once.
        ([200, 404], [404, 404], "same"),
        ([200, 200], [None, 200], "same"),
        ([200, 200], [500, 200], "broken"),
    ],
)
def test_answers(page, before, after, change):
    sides = (
        [page() if e == 200 else e if isinstance(e, Capture) else Capture(e) for e in side]
        for side in (before, after)
    )
    assert verdict(*sides).change == change


def test_a_new_link_to_nowhere_is_broken():
    assert verdict([Capture(404)], [Capture(404)] * 2, is_new=True).change == "broken"


def test_only_a_problem_that_is_new_and_repeats_counts(page):
    old, renamed = (Problem(f"GET /main.{id}.js answered 404", True) for id in ("a1b2", "zzzzqqqq"))
    thrown, logged = Problem("Uncaught TypeError", True), Problem("Console error: no", False)
    before = [page(problems=(old,))] * 2

    def with_problems(*each):
        return verdict(before, [page(problems=problems) for problems in each])

    assert with_problems((renamed,), (renamed,)).change == "same"
    assert with_problems((thrown,), ()).change == "same"
    assert with_problems((logged,), (logged,)).change == "changed"
    found = with_problems((old, thrown), (thrown,))
    assert (found.change, found.problems) == ("broken", ["Uncaught TypeError"])


def test_a_counter_or_a_quote_hides_no_steady_word(page):
    def at(count, state, button):
        return page([f"{count}", button, "Order 1", "Paid", "Order 2", state, "Order 3", "Open"])

    before = [at(1, "Paid", "Buy"), at(4, "Paid", "Buy")]
    found = verdict(before, [at(2, "Open", "Get"), at(3, "Open", "Get")])
    assert found.diff == ["- Buy", "+ Get", "- Paid", "+ Open"]


@pytest.mark.parametrize("status", [400, 403, 404, 500])
def test_an_error_on_both_sides_is_not_covered(status):
    assert verdict([Capture(status)], [Capture(status)]).gaps == {"fails"}


def test_a_failure_of_one_version_of_an_api_does_not_excuse_the_next(page):
    old, new = (Problem(f"GET /api/v{number}/x answered 404", True) for number in (1, 2))
    assert verdict([page(problems=(old,))], [page(problems=(new,))]).change == "broken"
