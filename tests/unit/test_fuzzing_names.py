"""Any names of branches against any patterns, and any paths in a commit."""

from functools import cache

from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from previewer.common.config.branches import BranchPatterns, matching_branches
from previewer.server.source.migrations.layouts import find_migrations
from tests.support.fuzzing import must_reach, nearly, phrase, reached

PATTERNS = TypeAdapter(BranchPatterns)
BRANCH = phrase(["", "a/", "a/b/"], st.text("ab.é+($|", min_size=1, max_size=2))
PATTERN = nearly(phrase(["", "a/", "*/", "**/"], ["*", "**", "a*", "*b", "a"]), (*"*.+($|é!",))


@cache
def fits(pattern, name):
    """Whether a name matches, by the manual's words and with no regular expression."""
    if not pattern.startswith("*"):
        return pattern[:1] == name[:1] and (not pattern or fits(pattern[1:], name[1:]))
    is_deep = pattern.startswith("**")
    reach = len(name if is_deep else name.partition("/")[0])
    return any(fits(pattern[1 + is_deep :], name[at:]) for at in range(reach + 1))


@must_reach
@given(PATTERN, PATTERN, st.sets(BRANCH, min_size=2, max_size=4))
def test_branch_patterns_match_as_the_manual_says(wanted, unwanted, names):
    try:
        wanted, unwanted = patterns = PATTERNS.validate_python([wanted, f"!{unwanted}"])
    except ValidationError:
        return
    matches = sorted(each for each in names if fits(wanted, each))
    assert matching_branches(patterns, names) == [e for e in matches if not fits(unwanted[1:], e)]
    reached(matches)


PATH = phrase(
    ["migrations/", "db/migrate/", "Shop/Migrations/a/", "alembic/versions/", "drizzle/"],
    ["0001_a", "V1__a", "R__a", "1_a/up", "current", "meta/_journal"],
    [".sql", ".py", ".rb", ".down.sql", ".json"],
)


@must_reach
@given(st.sets(nearly(PATH, ("/", "İ", "\n", "\udcff", "1" * 300)), min_size=1, max_size=4))
def test_a_file_is_at_most_one_kind_of_migration_and_never_in_others_code(paths):
    files = {each: str(number) for number, each in enumerate(sorted(paths))}
    found = find_migrations(files, None)
    assert found.versioned.keys().isdisjoint(found.repeatable)
    assert (found.versioned | found.repeatable).items() <= files.items()
    vendored = {f"vendor/{path}": id for path, id in files.items()}
    assert find_migrations(files | vendored, None) == found
    reached(found.versioned or found.repeatable)
