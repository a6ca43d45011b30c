import html
import json
import socket

import msgspec
import pytest
from apprise.plugins import custom_json, slack

from streammahal import SettingsError
from streammahal.alerts.notifier import receivers
from streammahal.alerts.receivers import DeliveryError
from streammahal.alerts.settings import NotifySettings
from tests.alerts.streams import batch, fleet_fault, frozen, rows

PAGE = "https://live.example/my_plant/"


def receiver(page_url=None, **setting):
    addresses = {name: tuple(url.split(",")) for name, url in setting.items()}
    [only] = receivers(NotifySettings(**addresses, page_url=page_url))
    return only


def opening_on(key):
    return list(frozen(max_keys=1).step(batch(rows("X"), [key])).incidents)


@pytest.mark.parametrize("setting", ["webhook", "alertmanager", "notify"])
@pytest.mark.parametrize("url", ["127.0.0.1/s3cret", "nonsense://s3cret", "http://127.0.0.1:s3cret/"])
def test_a_bad_address_is_refused_and_not_shown(setting, url):
    with pytest.raises(SettingsError, match=f"^--{setting} is not") as error:
        receiver(**{setting: url})
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("url", ["http://127.0.0.1:99999/", "http://a..b/", "http://"])
def test_an_impossible_host_or_port_is_refused_at_the_start(url):
    with pytest.raises(SettingsError, match="not a valid URL"):
        receiver(webhook=url)


def test_a_webhook_gets_whole_incidents_and_its_credentials(inbox):
    opened = opening_on("pump-7")
    receiver(webhook=f"http://me:pw@{inbox.address}/hook?tags=a,b").send(opened)
    [(_, path, headers)] = inbox.attempts
    assert path == "/hook?tags=a,b"
    assert (headers["Authorization"], headers["Content-Type"]) == ("Basic bWU6cHc=", "application/json")
    incidents = json.loads(msgspec.json.encode(opened))
    assert inbox.bodies == [{"summary": opened[0].message, "incidents": incidents, "omitted": 0}]


def test_a_redirect_is_no_delivery(inbox):
    inbox.reply = lambda _: (302, {"Location": inbox.url})
    with pytest.raises(DeliveryError, match="HTTP 302"):
        receiver(webhook=inbox.url).send(opening_on("a"))


@pytest.mark.parametrize(("setting", "scheme"), [("webhook", "http"), ("notify", "json")])
def test_a_dead_receiver_is_an_error_without_its_address(setting, scheme):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = receiver(**{setting: f"{scheme}://me:s3cret@127.0.0.1:{deaf.getsockname()[1]}/s3cret"})
        with pytest.raises(DeliveryError, match="refus") as error:
            dead.send(opening_on("a"))
    assert "s3cret" not in str(error.value)


def test_apprise_reports_the_status_of_a_refusal(inbox):
    inbox.reply = lambda _: (403, {})
    with pytest.raises(DeliveryError, match="HTTP 403"):
        receiver(notify=f"json://{inbox.address}/").send(opening_on("a"))


def test_people_get_one_short_summary_of_a_fleet_wide_fault(inbox):
    opened, resolved = fleet_fault(1000)
    receiver(notify=f"json://{inbox.address}/").send([*opened, *resolved[:3]])
    [body] = inbox.bodies
    assert body["title"] == "Incidents on 1,000 keys: 1,000 opened, 3 resolved; mostly flow"
    assert body["type"] == "failure"
    lines = body["message"].splitlines()
    assert (lines[0], lines[5:]) == (f"{opened[3].message} [{opened[3].id}]", ["and 995 more"])


def test_a_key_calls_no_one_in_slack(inbox, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", inbox.url)
    receiver(notify="slack://T1/B2/c3").send(opening_on("<!channel> @here <@U1> <http://127.0.0.1|x>"))
    sent = json.dumps(inbox.bodies, ensure_ascii=False)
    assert "channel" in sent
    assert not any(active in sent for active in ("<", "@here", "@U1"))


def test_a_key_is_text_in_html(inbox):
    receiver(notify=f"json://{inbox.address}/?format=html").send(opening_on("<img src=x>"))
    assert "&lt;img" in inbox.bodies[0]["message"]
    assert "<img" not in inbox.bodies[0]["message"]


def test_a_webhook_and_slack_get_a_link_to_the_incident(inbox, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", inbox.url)
    [opened] = opening_on("a_b @c")
    link = f"{PAGE}#key=a_b+%40c&incident={opened.id}"
    receiver(PAGE, webhook=inbox.url).send([opened])
    receiver(PAGE, notify="slack://T1/B2/c3").send([opened])
    hook, chat = inbox.bodies
    assert hook["links"] == {opened.id: link}
    assert html.unescape(chat["attachments"][0]["text"]).endswith(f"\n{link}")


@pytest.mark.parametrize(
    "url", ["live.example", "javascript:alert(1)", "http://me:pw@live/", "http://live/#a"]
)
def test_a_page_address_that_cannot_be_handed_out_is_refused(url):
    with pytest.raises(SettingsError, match="--page-url must"):
        NotifySettings(page_url=url)


@pytest.mark.parametrize("key", ["pump", "\N{PILE OF POO}" * 3000, "*_" * 50])
def test_a_summary_fits_a_service_with_short_messages(inbox, monkeypatch, key):
    monkeypatch.setattr(custom_json.NotifyJSON, "body_maxlen", 160)
    opened = list(frozen(max_keys=9).step(batch(rows("X" * 9), [f"{n}{key}" for n in range(9)])).incidents)
    receiver(PAGE, notify=f"json://{inbox.address}/").send(opened)
    receiver(PAGE, notify=f"json://{inbox.address}/?format=markdown").send(opened[:1])
    summary, single = (body["message"] for body in inbox.bodies)
    assert summary.endswith(f"…\n{PAGE}")
    assert len(summary.encode()) <= 160 >= len(single)
    assert single.startswith("Critical: 0")
