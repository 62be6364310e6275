import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.cli.app import run
from pipeline.cli.options import FLEET_ABOVE
from pipeline.errors import UserError
from pipeline.settings.config import Config
from pipeline.settings.file import checked_config, load_config
from pipeline.settings.fleet import Fleet
from pipeline.settings.schema import Array, Schema
from pipeline.settings.template import config_text

DATA = "domain,x,c,label\nb,1,red,yes\na,2,blue,no\n"


@pytest.fixture
def init(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(*options, data=DATA):
        return run(["init", write("a.csv", data).name, "--config", "c.toml", *options])

    return init


def test_init_writes_what_it_found(init, tmp_path):
    assert init("--target", "b", "--seed", "3", "--no-sources", "--positive", "yes") == 0
    config = load_config(tmp_path / "c.toml")
    assert (config.targets, config.domains, config.classes) == (("b",), ("a", "b"), ("no", "yes"))
    assert config.features == {"c": "categorical", "x": "numeric"}
    assert (config.learner.seed, config.learner.sources, config.labels.positive) == (
        3,
        False,
        "yes",
    )


def test_an_edited_configuration_is_not_lost(init, tmp_path):
    (tmp_path / "c.toml").write_text("# mine")
    assert init("--all-targets") == init("--all-targets") == 0
    assert [path.read_text() for path in tmp_path.glob("*.bak")] == ["# mine"]


def test_a_fleet_lists_no_domains(init, tmp_path):
    crowd = DATA + "".join(f"d{n},1,red,no\n" for n in range(FLEET_ABOVE))
    for options, data in ((["--fleet"], DATA), (["--all-targets"], crowd)):
        assert init(*options, data=data) == 0
        config = load_config(tmp_path / "c.toml")
        assert (config.fleet, config.domains, config.targets) == (Fleet(), (), ())


@pytest.mark.parametrize(
    ("options", "data", "complaint"),
    [
        ([], DATA, "--target with one of 'a', 'b'"),
        (["--target", "B"], DATA, "'B' is not a domain; choose from 'a', 'b'"),
        (["--target", "a", "--fleet"], DATA, "leave out --target"),
        (["--all-targets", "--method", "best"], DATA, "melanie-bagging"),
        (["--all-targets", "--positive", "Yes"], DATA, "one of 'no', 'yes'"),
        (["--all-targets", "--implied", "no"], DATA, "together"),
        (["--all-targets", "--ignore", "z"], DATA, "no feature is called 'z'"),
        (["--all-targets", "--encoding", "martian"], DATA, "--encoding"),
        (["--all-targets", "gone.csv"], DATA, "gone.csv: no such file"),
        (["--all-targets"], DATA + "a,\x1b[2J,red,no\n", r"a.csv, line 4, column 'x': '\\x1b"),
    ],
)
def test_a_mistake_gets_one_line(init, tmp_path, capsys, options, data, complaint):
    assert init(*options, data=data) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(complaint, line)
    assert not (tmp_path / "c.toml").exists()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('domains = ["a"', "not valid TOML"),
        ('domains = ["a"]\n[learner]\nsead = 1', "no key `sead`.*learner.*did you mean `seed`"),
        ('domains = ["a"]\n[learner]\ntrees = 0', "learner.trees"),
        ('domains = ["a"]\n[features]\nx = "number"', "'number'.*categorical"),
        ('domains = ["a"]\n[schemas.b]\ndomains = ["a"]', "'a' only once"),
        ('domains = ["a"]\nprefix = "a b"', "`prefix`"),
        ('domains = ["a"]\n[features]\nx = {shape = [999, 999]}', "over the limit"),
        ("", "no domain"),
    ],
)
def test_a_mistake_in_the_configuration(write, text, complaint):
    with pytest.raises(UserError, match=f"c.toml.*{complaint}"):
        load_config(write("c.toml", text))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True))
def test_any_name_survives_the_file(names):
    one, other = names
    config = Config(
        domains=(one,),
        targets=(other,),
        classes=(one, other),
        features={one: "numeric"},
        schemas={other: Schema(domains=(other,), features={one: Array(shape=(2, 2))})},
    )
    assert checked_config(tomllib.loads(config_text(config)), "here") == config
