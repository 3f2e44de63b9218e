"""Which base a commit starts from, and which bases are kept."""

from previewer.server.bases.choice import choose_base, expendable_bases
from previewer.server.deploy.plan import plan_deploy, seed_key
from previewer.server.model import Base
from previewer.server.source.commit import Commit
from tests.support.records import project

SEEDED = '[steps]\nseed = { run = "load", watch = ["fixtures/"] }'


def commit(sha, *migrations, text="", **files):
    paths = {f"migrations/{name[0]}.sql": name for name in migrations}
    return Commit.of(sha, project(text), paths | {f"fixtures/{k}": v for k, v in files.items()})


def base(*arguments, **options):
    release = plan_deploy(commit(*arguments, **options), {}, None).release
    return Base(origin="o", isolated=False, runtime="kvm", release=release)


def choose(bases, wanted, ancestors=()):
    found = choose_base(bases, wanted, seed_key(wanted, {}), ancestors.__contains__)
    return found and found.release.sha


def test_the_newest_base_whose_migrations_the_commit_has_is_chosen():
    bases = [base("old", "1a"), base("new", "1a"), base("ahead", "1a", "2a")]
    assert choose(bases, commit("pr", "1a", "2a", "3a")) == "ahead"
    assert choose(bases, commit("pr", "1a", "2b")) == "new"
    assert choose(bases, commit("pr", "1b")) is None


def test_without_migrations_only_an_ancestor_fits():
    assert choose([base("old"), base("new")], commit("pr"), ancestors=["old"]) == "old"


def test_a_base_that_was_seeded_from_other_files_does_not_fit():
    bases = [base("main", "1a", text=SEEDED, users="1")]
    assert choose(bases, commit("pr", "1a", text=SEEDED, users="1")) == "main"
    assert choose(bases, commit("pr", "1a", text=SEEDED, users="2")) is None
    assert choose(bases, commit("pr", "1a")) is None


def test_the_same_shape_is_preferred_and_a_larger_disk_never_fits():
    large = '[machine]\nmemory = "2GiB"'
    bases = [base("same", "1a", text=large), base("other", "1a")]
    assert choose(bases, commit("pr", "1a", text=large)) == "same"
    assert choose(bases, commit("pr", "1a", text='[machine]\ndisk = "5GiB"')) is None


def test_a_seed_that_needs_the_previews_address_is_left_to_each_clone():
    wanted = commit("main", text='[steps]\nseed = "site --host ${PREVIEW_HOST}"')
    plan = plan_deploy(
        wanted, {"PREVIEW_HOST": "builder.test"}, None, per_clone_values=("builder",)
    )
    assert (plan.steps, plan.release.step_keys) == ((), {})


def test_the_newest_base_for_each_set_of_migrations_is_kept_up_to_the_limit():
    bases = [base("a"), base("b", "1a"), base("c", "1a"), base("d", "1a", "2a")]
    assert expendable_bases(bases, 8) == [bases[1]]
    assert expendable_bases(bases, 2) == bases[:2]


def test_a_base_with_another_postgres_does_not_fit_and_is_kept_for_its_own_branches():
    old, new = (f'machine.services = ["{each}"]' for each in ("postgres=16", "postgres"))
    bases = [base("old", "1a", text=old), base("new", "1a", text=new)]
    assert choose(bases, commit("pr", "1a", text=old)) == "old"
    assert choose(bases, commit("pr", "1a", text=new.replace('s"', 's=17"'))) == "new"
    assert choose(bases, commit("pr", "1a", text=new.replace('s"', 's=18"'))) is None
    assert expendable_bases(bases, 5) == []
