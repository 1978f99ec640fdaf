"""The console's rules: from a draft to a release, and into a process's policy."""

from dataclasses import replace

import pytest

from deftstream.pipeline.archive import Store
from deftstream.pipeline.config import Home, Rule, Rules
from deftstream.pipeline.engine import PolicyDefinition
from deftstream.pipeline.erasure import forgetting
from deftstream.pipeline.lifecycle.evaluation import offline
from deftstream.pipeline.policies import (
    Entry,
    Person,
    PolicyStore,
    RuleChanges,
    RulesWatcher,
    read_in_force,
    read_policy,
    sole_writer,
)
from deftstream.streams.errors import ConfigError
from deftstream.streams.records import DAY
from tests.support import config_of, recording_of

ANN, BOB = Person("Ann"), Person("Bob")
LARGE = Rule("large", "amount > 100", "review")
STOLEN = Rule("stolen", "src IN stolen", "block")
FILE = '[lists]\nown = ["a"]\n[[rules]]\nname = "own"\nwhen = "src IN own"\naction = "block"\n'


class Team:
    def __init__(self, folder, **sections):
        self.home, self.day = Home(folder), 0
        self.config = config_of({"window": {"length": "1d"}}, sections)
        self.changes = RuleChanges(self.home, self.config, lambda: self.day * DAY)

    def approve(self, proposal, by=BOB):
        return self.changes.approve(by, proposal.id, proposal.digest)

    def ask(self, rule):
        draft = self.changes.draft(ANN, rule, "")
        self.changes.request(ANN, draft.id, draft.digest)
        return draft

    def release(self, rule):
        return self.approve(self.ask(rule))

    def list(self, *ids, entry=Entry("Reported")):  # noqa: B008
        return self.approve(self.changes.propose_entries(ANN, "stolen", ids, entry))

    @property
    def rules(self):
        return read_policy(self.home, self.config).rules

    def hits(self, payer, days=range(6), **options):
        """The days on which the rules stop a payment."""
        payments = recording_of([(f"p{n}", payer, "shop", n * DAY, 1.0) for n in days])
        policy = read_policy(self.home, self.config, **options)
        results = offline.score(payments, self.config, None, policy)
        return [each.window.index for each in results if len(each.alerts)]


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


def test_a_rule_holds_only_once_a_second_person_has_approved_what_they_saw(team):
    changes, draft = team.changes, team.changes.draft(ANN, LARGE, "Why")
    with pytest.raises(ConfigError, match="has not asked"):
        team.approve(draft)
    changes.request(ANN, draft.id, draft.digest)
    with pytest.raises(ConfigError, match="somebody else"):
        team.approve(draft, Person(" ANN"))
    with pytest.raises(ConfigError, match="for its author"):
        changes.draft(BOB, replace(LARGE, action="allow"), "", draft.id)
    edited = changes.draft(ANN, replace(LARGE, action="allow"), "", draft.id)
    assert not edited.requested
    changes.request(ANN, edited.id, edited.digest)
    with pytest.raises(ConfigError, match="edited meanwhile"):
        team.approve(draft)
    assert team.rules == ()
    release = team.approve(edited)
    assert (release.version, release.author, release.approver) == (1, ANN, BOB)
    assert team.rules == (edited.drafted,) and changes.open() == []
    with pytest.raises(ConfigError, match="no longer open"):
        team.approve(edited)


def test_beside_a_provider_a_typed_name_is_no_second_person(tmp_path):
    team = Team(tmp_path, console={"oidc": {"issuer": "https://id.example", "client_id": "c"}})
    proposal = team.changes.propose_entries(Person("Ann", "1"), "stolen", ["a"], Entry("Why"))
    for approver, cause in [(BOB, "through the provider"), (Person("Renamed", "1"), "somebody")]:
        with pytest.raises(ConfigError, match=cause):
            team.approve(proposal, approver)
    assert team.approve(proposal, Person("Ann", "2")).version == 1


def test_a_trial_runs_beside_the_rule_that_it_would_replace_and_ends_with_its_draft(team):
    team.release(LARGE)
    for finish, left in [("drop", LARGE), ("approve", replace(LARGE, action="allow"))]:
        draft = team.changes.draft(ANN, replace(LARGE, action="allow"), "")
        assert team.changes.start_trial(ANN, draft.id, draft.digest).approver is None
        assert team.rules == (LARGE, Rule("large/trial", LARGE.when, "allow", shadow=True))
        team.changes.request(ANN, draft.id, draft.digest)
        team.changes.drop(BOB, draft.id) if finish == "drop" else team.approve(draft)
        assert team.rules == (left,)


def test_a_rollback_is_a_version_too_and_undoes_nothing_unseen(team):
    team.list("a")
    team.release(STOLEN)
    team.list("b")
    team.release(replace(STOLEN, action="review"))
    late = team.ask(replace(STOLEN, reason="Late"))
    assert team.approve(team.changes.propose_rollback(BOB, 2), ANN).version == 5
    assert team.rules == (STOLEN,) and team.hits("a") and not team.hits("b")
    with pytest.raises(ConfigError, match="'stolen' has been changed since"):
        team.approve(late)


def test_an_entry_holds_between_its_dates_and_a_backtest_has_the_list_as_it_stood(team):
    team.day = 2
    team.list("4111 1111 1111 1111")
    team.list("dated", entry=Entry("For a while", 1 * DAY, 4 * DAY))
    team.release(STOLEN)
    assert team.hits("4111111111111111") == [0, 1, 2, 3, 4, 5] and team.hits("dated") == [1, 2, 3]
    team.day = 5
    team.list("4111 1111 1111 1111", entry=None)
    assert team.hits("4111111111111111") == []
    assert team.hits("4111111111111111", for_backtest=True) == [2, 3, 4]
    assert team.hits("dated", for_backtest=True) == [2, 3]
    team.release(replace(STOLEN, when="src NOT IN stolen"))
    assert team.hits("dated") == [0, 4, 5] and len(team.hits("other")) == 6


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda c: c.draft(ANN, replace(LARGE, when="amout > 1"), ""), "amout"),
        (lambda c: c.draft(ANN, STOLEN, ""), "no list 'stolen'"),
        (lambda c: c.draft(ANN, replace(LARGE, name="=1"), ""), "a name has"),
        (lambda c: c.draft(ANN, replace(LARGE, name="a/trial"), ""), "kept for drafts"),
        (lambda c: c.draft(ANN, LARGE, "x" * 1_001), "1,000 characters"),
        (lambda c: c.propose_entries(ANN, "a b", ["a"], Entry("Why")), "a name of its own"),
        (lambda c: c.propose_entries(ANN, "a", ["a"], Entry("")), "Give the reason"),
        (lambda c: c.propose_entries(ANN, "a", ["a"], Entry("Why", 2, 1)), "before the start"),
        (lambda c: c.propose_entries(ANN, "a", ["4.11111E+15"], Entry("Why")), "rounded"),
        (lambda c: c.propose_entries(ANN, "a", ["a"], None), "change nothing"),
        (lambda c: c.propose_rollback(ANN, 1), "no version 1"),
        (lambda c: c.propose_takeover(ANN), "has the rules already"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(team, step, cause):
    with pytest.raises(ConfigError, match=cause):
        step(team.changes)
    assert team.changes.open() == []


def test_an_id_is_taken_off_in_whichever_spelling_it_was_listed(team):
    team.list("4111-1111-1111-1111")
    team.list("4111111111111111", entry=Entry("Again"))
    team.release(STOLEN)
    assert team.changes.book().lists["stolen"] == {"4111-1111-1111-1111": Entry("Again")}
    team.list("4111 1111 1111 1111", entry=None)
    assert team.hits("4111111111111111") == []


def test_rules_that_no_longer_fit_the_settings_can_be_removed_one_by_one(team, tmp_path):
    before = Team(tmp_path, edges={"features": ["age"]})
    for name in "ab":
        before.release(Rule(name, "age > 70", "review"))
    assert "does not fit these settings" in read_in_force(team.home, team.config).error
    for name in "ab":
        team.approve(team.changes.propose_removal(ANN, name, ""))
    assert team.rules == ()


def test_two_consoles_cannot_release_at_once(team):
    draft = team.ask(LARGE)
    store = Store(team.home.archive_uri(team.config))
    with sole_writer(store), pytest.raises(ConfigError, match="just now"):
        team.approve(draft)


def test_one_source_holds_and_the_other_is_never_merged_into_it(team, tmp_path):
    (file := tmp_path / "rules.toml").write_text(FILE)
    policies = []
    watcher = RulesWatcher(team.home, team.config, policies.append)
    file.rename(tmp_path / "aside")  # as for a console on another machine
    with pytest.raises(ConfigError, match="Take them over first"):
        team.changes.draft(ANN, LARGE, "")
    (tmp_path / "aside").rename(file)
    team.approve(team.changes.propose_takeover(ANN))
    team.release(LARGE)
    watcher.read_rulebook()
    watcher.poll()
    assert [each.name for each in policies[-1].rules] == ["own", "large"]
    assert "rules.toml is not read" in watcher.error
    file.unlink()
    watcher.poll(), watcher.poll()
    assert watcher.error == "" and team.hits("a")

    file.write_text(FILE)
    pinned = replace(team.config, rules=Rules(source="file"))
    policy, error = read_in_force(team.home, pinned)
    assert ([each.name for each in policy.rules], error) == (["own"], "")
    with pytest.raises(ConfigError, match=r"rules\.source"):
        RuleChanges(team.home, pinned, int).draft(ANN, LARGE, "")


@pytest.mark.parametrize("lost", ["head.json", "releases/000001.json"])
def test_a_damaged_rulebook_takes_no_rule_away(team, tmp_path, lost):
    team.release(LARGE)
    policies = []
    running = RulesWatcher(team.home, team.config, policies.append)
    (tmp_path / "archive/rulebook" / lost).unlink()
    running.read_rulebook()
    running.poll()
    restarted = RulesWatcher(team.home, team.config, policies.append)
    assert {each.rules for each in policies} == {(LARGE,)}
    assert "lost or damaged" in restarted.error


def test_a_files_policy_has_the_digest_that_earlier_releases_gave_it():
    stored = (
        b'{"rules":[{"name":"large","when":"amount > 100","action":"review","shadow":false,'
        b'"reason":""}],"lists":{},"aggregates":{},"prefixes":{},"v":2,"dialect":2,"zone":""}'
    )
    assert PolicyDefinition((LARGE,)).encoded() == stored


def test_a_forgotten_id_leaves_every_version_proposal_and_archived_policy(team, tmp_path):
    id = "account-12345678"
    team.list(id, entry=Entry(f"As {id} was reported", 0, DAY))
    team.release(STOLEN)
    team.changes.draft(ANN, Rule("one", f"dst = '{id}'", "block"), f"About {id}")
    policies = []
    RulesWatcher(team.home, team.config, policies.append)
    forgetting.begin(team.home, team.config, [id])
    forgetting.finish(team.home, team.config)
    files = [each for each in (tmp_path / "archive").rglob("*") if each.is_file()]
    assert [each for each in files if id.encode() in each.read_bytes()] == []
    [listed] = team.changes.book().lists["stolen"]
    archived = PolicyStore(Store(str(tmp_path / "archive")), team.config).load(policies[0].digest)
    assert archived.definition.dated == {"stolen": [(listed, 0, DAY)]}
