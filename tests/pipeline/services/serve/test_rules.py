"""A server's answers while a deploy breaks, removes and cuts its rules."""

from itertools import count

from tests.chaos.workers import wait_for
from tests.rig import ORIGIN
from tests.support import edge

RULES = """[lists]
stolen = "stolen.txt"

[[rules]]
name = "stolen"
when = "src IN stolen"
action = "block"
"""


def test_a_stolen_card_is_allowed_only_once_it_is_taken_off_the_list_on_purpose(site):
    rules, stolen, ids = site.home.rules_file(site.config), site.home.folder / "stolen.txt", count()
    server = site.start().wait_until_ready()

    def action():
        return server.decide(edge(f"e{next(ids)}", ORIGIN, src="4111111111111111"))["action"]

    def once_it_says(words):
        wait_for(lambda: words in server.readiness()[1], words)
        return action()

    rules.write_text(RULES)
    assert once_it_says("stolen.txt cannot be read") == "review"
    stolen.write_text("4111-1111-1111-1111\n")
    wait_for(lambda: action() == "block", "the rule")
    stolen.write_text("")
    assert once_it_says("has lost 1 of its entries") == "block"

    server.stop()
    rules.unlink()
    server = site.start().wait_until_ready()
    assert once_it_says("has lost the rule 'stolen'") == "block"
    rules.write_text(RULES)
    stolen.write_text("# end\n")
    wait_for(lambda: action() == "allow", "the removal")
