import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perf_history.system.text import decode


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")), st.sampled_from(["utf-8", "utf-8-sig"]))
@example("ÀÉÎÕÜ", "utf-8")
@example("a\x1b[31mb é", "utf-8")
@example("\u200b", "utf-8-sig")
def test_valid_utf8_is_never_guessed_to_be_something_else(name, encoding):
    text = f"benchmark,time_us\n{name},1\n"
    assert decode(text.encode(encoding)) == (text, "utf_8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_joined_files_lose_each_ones_byte_order_mark(encoding):
    assert decode("a,1\n".encode(encoding) + "b,2\n".encode(encoding)).text == "a,1\nb,2\n"


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("gbk", word) for word in ("卷积", "归一化", "注意力", "昇腾", "驱动升级")]
    + [("cp1252", word) for word in ("Time (µs)", "Größe", "Müller", "°C")],
)
def test_short_sheets_in_a_code_page_read_as_typed(encoding, word):
    text = f"name,time_us\n{word},1\nb,2\n"
    assert decode(text.encode(encoding)).text == text
