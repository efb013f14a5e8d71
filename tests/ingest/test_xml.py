from datetime import date

import pytest

from tests.support.files import refusal

SHOP = """<?xml version="1.0"?>
<shop xmlns:x="urn:x"><title>Shop</title><orders>
  <order id="1"><x:day>2026-01-02</x:day><item n="2">nail</item><item>glue &amp; tape</item></order>
  <order id="2"><to><zip>01234</zip><floor>3</floor></to></order>
</orders></shop>"""


@pytest.mark.parametrize("records", ["orders", "order", "shop/orders/order", "shop.orders"])
def test_attributes_and_children_are_typed_columns(files, records):
    items = [{"n": 2, "value": "nail"}, {"n": None, "value": "glue & tape"}]
    assert files.load(SHOP, f"(RECORDS '{records}')", "shop.xml") == [
        (1, date(2026, 1, 2), items, None),
        (2, None, None, {"zip": "01234", "floor": 3}),
    ]
    assert list(files.types()) == ["id", "day", "item", "to"]


def test_unclear_rows_name_the_option(files):
    assert "--records shop/orders/order" in refusal(files.load, SHOP, "", "shop.xml")


def test_a_bad_value_names_its_line(files):
    files.create("a INT")
    content = "<r>\n<x><a>1</a></x>\n<x><a>one</a></x></r>"
    assert 'line 3, column "a"' in refusal(files.append, content, "", "f.xml")


def test_an_external_entity_is_not_read(files):
    secret = files.write("secret", "secret.txt")
    content = f'<!DOCTYPE r [<!ENTITY e SYSTEM "file://{secret}">]><r><x><a>&e;</a></x></r>'
    assert "external entity" in refusal(files.load, content, "", "f.xml")


def test_the_null_option_holds_for_nested_values(files):
    text = "<r><a><p><x>1</x><y>2</y></p></a><a><p><x>-</x><y>NA</y></p></a></r>"
    assert files.load(text, "(NULL '-')", "nested.xml") == [
        ({"x": 1, "y": "2"},),
        ({"x": None, "y": "NA"},),
    ]
