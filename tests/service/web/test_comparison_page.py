"""A stored comparison on its page, in the timeline and in the API."""

from previewer.cli.diff import describe
from previewer.server.comparisons.old_code import judge_paths
from previewer.server.model import Deploy
from tests.service.web.test_dashboard import Tab, add_pull
from tests.support.records import A
from tests.unit.server.pulls.test_comparison_words import CAST, LOCKS, SWAP, UNREAD, of, rekeyed


async def test_every_finding_is_shown(site):
    preview, tab = add_pull(site, "shop"), Tab(site)
    deploy = site.store.deploys.add(Deploy(owner_id=preview.id, sha=A, status="succeeded"))
    found = of(SWAP, CAST, UNREAD, *LOCKS, *rekeyed({"repointed": 9}), unmeasured="One.")
    own = {"preview_id": preview.id, "deploy_id": deploy.id, "before": found.after}
    own["old_code"] = judge_paths(A, {"/": 302}, {"/": 302})
    own["format"] = 1
    site.store.comparisons.add(found.model_copy(update=own))

    _, page = await tab.open(f"/previews/shop/comparisons/{found.id}")
    for words in (
        "Values were lost.",
        "moved to users.last",
        "7 values converted: it changed type",
        "Not measured. It could not be read.",
        "8.0 KiB before · locked against writes only",
        "Some rows no longer point to the same row of users",
        "Nothing was learned",
        "An earlier release of previewer measured this",
    ):
        assert words in page
    _, timeline = await tab.open("/previews/shop")
    assert "have had their values swapped: 10 values converted" in timeline
    response = await site.client.get("/api/v1/previews/shop/diff", headers=site.log_in()[1])
    answer = await response.json()
    assert response.status == 200, answer
    assert answer["outcome"] == "lost" and set(answer["conversions"]) == {"swapped", "retyped"}
    assert answer["databases"][0]["tables"][0]["columns"][0]["values_converted"] == 5
    assert "values converted (swapped): 5" in "".join(describe(answer))


async def test_no_loss_is_claimed_only_for_what_was_measured(site):
    preview, tab = add_pull(site, "shop"), Tab(site)
    deploy = site.store.deploys.add(Deploy(owner_id=preview.id, sha=A, status="succeeded"))
    found = of(*rekeyed(), skipped=["web's other files"])
    own = {"preview_id": preview.id, "deploy_id": deploy.id, "before": found.after}
    site.store.comparisons.add(found.model_copy(update=own))

    for path in ("/previews/shop", f"/previews/shop/comparisons/{found.id}"):
        _, page = await tab.open(path)
        assert "no measured value was lost" in page.lower()
