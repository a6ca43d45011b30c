from urllib.parse import parse_qsl, urlsplit

from streammahal.links import incident_link


def test_a_link_holds_any_key_as_text():
    key = "a&b=c #d/é%+"
    parts = urlsplit(incident_link("https://ops.example/pumps/", key, "9f2c"))
    assert (parts.path, dict(parse_qsl(parts.fragment))) == ("/pumps/", {"key": key, "incident": "9f2c"})
    assert incident_link("http://localhost:8080/", None, "9f2c") == "http://localhost:8080/#incident=9f2c"
