from itertools import islice

import pytest

from previewer.server.tours.itinerary import Itinerary, Place

SITE = "https://shop.example.test"


def followed(*links, skip=(), most=100):
    itinerary = Itinerary([SITE], [f"{SITE}/"], skip)
    itinerary.add(SITE + each if each.startswith("/") else each for each in links)
    return [each.path for each in islice(itinerary, most)][1:], itinerary


@pytest.mark.parametrize(
    "link",
    [
        "/accounts/logout/",
        "/users/sign_out",
        "/orders/3/delete",
        "/?action=remove",
        "/lang/de",
        "/lang/es_419",
        "/?theme=dark",
        "/report.PDF",
        "/.previewer/base",
        "/#top",
        "/#/",
        "mailto:a@example.test",
        "https://elsewhere.example.test/",
        f"{SITE}.elsewhere.test/",
        f"{SITE}@elsewhere.test/",
    ],
)
def test_a_link_that_acts_leaves_the_app_or_is_no_page_is_not_followed(link):
    assert followed(link)[0] == []


def test_words_that_only_contain_an_action_and_routes_in_fragments_are_followed():
    links = ["/blog-outline", "/slang/list", "/#/settings", "/search?q=a"]
    links += ["/deleted-items", "/settings/theme/edit", "/language/python", "/docs/toggle-button"]
    assert followed(*links)[0] == links


def test_three_pages_of_a_pattern_are_visited_after_one_of_each_other():
    orders = [f"/orders/{number}" for number in range(1, 50)]
    paths, itinerary = followed(*orders, "/about")
    assert paths == ["/orders/1", "/about", "/orders/2", "/orders/3"] and not itinerary.left


def test_a_folder_of_slugs_does_not_crowd_out_the_rest_and_the_rest_is_counted():
    posts = [f"/blog/{letter}" for letter in "abcdefg"]
    paths, itinerary = followed(*posts, "/settings/profile", most=5)
    assert paths == [*posts[:3], "/settings/profile"] and itinerary.left == 4


def test_skip_takes_patterns_of_paths():
    assert followed("/admin/users?x=1", "/docs/admin", skip=["/admin/"])[0] == ["/docs/admin"]


def test_the_commit_adds_only_links_of_new_patterns():
    _, itinerary = followed("/pad/a1", "/unvisited", most=2)
    assert itinerary.pass_over_known() == 1
    itinerary.add(SITE + each for each in ("/pad/b2", "/unvisited", "/new"))
    assert list(itinerary) == [Place(SITE, "/new")]


def test_an_app_that_routes_by_its_query_gets_ten_visits_and_the_rest_is_counted():
    paths, itinerary = followed(*(f"/index.php?page={letter}" for letter in "abcdefghijkl"))
    assert len(paths) == 10 and itinerary.left == 2


def test_a_login_goes_first_where_a_visitor_has_not_been():
    itinerary = Itinerary([SITE], [], ())
    itinerary.familiar = {f"{SITE}/about"}
    itinerary.add([f"{SITE}/about", f"{SITE}/orders"])
    assert [each.path for each in itinerary] == ["/orders", "/about"]


def test_the_target_of_a_redirect_is_next():
    itinerary = Itinerary([SITE], [f"{SITE}/cart"], ())
    itinerary.add([f"{SITE}/login"], first=True)
    assert [each.path for each in itinerary] == ["/login", "/cart"]
