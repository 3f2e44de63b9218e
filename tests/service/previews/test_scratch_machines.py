"""What every scratch machine gets from `Machines`: its owner's variables, rules, and a slot."""

from previewer.common.protocol import GIB
from previewer.server.model import is_scratch, own_origin
from previewer.server.views.catalog import Views
from tests.service.previews.reach import reach_of_steps
from tests.simulation.github import ORIGIN
from tests.simulation.source import Config


def record_variables(world, monkeypatch):
    """By scratch machine, the value of API_KEY that its processes were last started with."""
    given, lend = {}, world.guests._give_variables

    def noting(machine, plan, disk):
        if is_scratch(machine.id):
            given[machine.id] = plan.variables.get("API_KEY")
        return lend(machine, plan, disk)

    monkeypatch.setattr(world.guests, "_give_variables", noting)
    return given


def beside_a_base(world, **limits):
    world.configure(bases=2, **limits)
    id = world.serving()
    world.until(world.store.bases.count)
    world.settle()
    return id


def set_own_secret(world, id):
    def request(server):
        with world.secrets.changing(own_origin(id), "API_KEY", "its own"):
            server.secrets.set_own(world.preview(id), {"API_KEY": "its own"}, None)

    world.call(request)


def test_the_old_code_is_tried_with_the_previews_own_secret(world, monkeypatch):
    id, given = world.serving(), record_variables(world, monkeypatch)
    set_own_secret(world, id)
    world.push(id, migrations=("init", "one more"))
    world.until(lambda: world.store.comparisons.count(finished=True))
    assert world.store.comparisons.last().old_code.tried and set(given.values()) == {"its own"}


def test_the_default_branchs_view_has_the_previews_own_secret_and_no_others(world, monkeypatch):
    world.configure(bases=2)
    first, second = world.serving(), world.serving()
    world.until(world.store.bases.count)
    set_own_secret(world, first)
    given = record_variables(world, monkeypatch)
    for id in (first, second):
        visit = world.visit_view(id, Views.of_base)
        world.until(visit.done)
        assert visit.result()
    assert list(given.values()) == ["its own", None]


def test_views_of_the_default_branch_are_built_one_slot_at_a_time(world):
    world.configure(bases=2, builds=1)
    ids = [world.serving() for _ in range(4)]
    world.until(world.store.bases.count)
    world.settle()
    slots, seen = world.server.slots, []
    visits = [world.visit_view(id, Views.of_base) for id in ids]
    world.scheduler.run_for(0.01)
    world.until(lambda: seen.append(slots.queue()) or all(each.done() for each in visits))
    assert all(each.result() for each in visits) and slots.queue() == ([], [])
    assert max((len(holding), len(waiting)) for holding, waiting in seen) == (1, 3)


def test_a_view_that_nobody_waits_for_gives_up_its_place_in_the_queue(world):
    id = beside_a_base(world, builds=1)
    slots = world.server.slots
    assert slots.request("a slow build", ORIGIN)
    world.visit_view(id, Views.of_base)
    world.wait(5)
    assert [world.server.machines.name_of(each) for each in slots.queue()[1]] == ["a view"]
    world.wait(400)
    assert slots.queue()[1] == [] and not world.server.views.of(id)


def test_a_view_keeps_its_place_for_as_long_as_a_visitor_reloads(world, monkeypatch):
    monkeypatch.setattr("tests.simulation.world.VISIT_SECONDS", 10)
    id = beside_a_base(world, builds=1)
    assert world.server.slots.request("a slow build", ORIGIN)
    queued = set()
    for _ in range(20):
        world.visit_view(id, Views.of_base)
        world.wait(20)
        queued.update(world.server.slots.queue()[1])
    assert len(queued) == 1


def test_a_view_that_gets_no_memory_does_not_make_its_preview_private(world):
    id, memory = beside_a_base(world, awake_memory="2GiB"), world.server.memory
    world.call(lambda server: world.set_secret())
    with memory.pinned("a build"):
        memory.note("a build", GIB)
        world.until((visit := world.visit_view(id, Views.of_base)).done)
    assert not visit.result() and not world.preview(id).holds


def test_the_old_code_reaches_itself_on_its_own_port(world, monkeypatch):
    def config(port):
        steps = 'steps.install = { run = "install", watch = ["lock"] }\nsteps.migrate = "migrate"'
        return Config(text=f'{steps}\nprocesses.web = {{ run = "serve", port = {port} }}')

    def status_of(machine, project, url, deadline):
        ports.extend(each.port for each in world.backend.machine(machine.id).egress.site.routes)
        return 200

    world.configure(config(8000))
    id, ports = world.serving(), []
    monkeypatch.setattr(world.guests, "status_of", status_of)
    world.push(id, migrations=("init", "one more"), config=config(9000))
    world.until(lambda: world.store.comparisons.count(finished=True))
    assert ports == [8000, 8000]


def test_the_default_branchs_view_migrates_no_database_that_the_preview_names(world, monkeypatch):
    steps = 'steps.build = "build"\nsteps.migrate = { run = "migrate", watch_env = ["DB"] }'
    config = Config(text=f'{steps}\nprocesses.web = {{ run = "serve", port = 8000 }}')
    id = beside_a_base(world, config=config)
    world.call(lambda server: server.service.change_env(world.preview(id), {"DB": "outside"}))
    world.settle()
    reached = reach_of_steps(world, monkeypatch)
    world.until((visit := world.visit_view(id, Views.of_base)).done)
    online = {step: bool(hosts) for step, hosts in reached.items()}
    assert visit.result() and online == {"build": True, "migrate": False}
