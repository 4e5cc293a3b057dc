"""Documents built byte by byte."""

import hashlib
import io
import random
import zipfile
import zlib

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
SCAN = object()
EXTRA = 7
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_SPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
    f'xmlns:r="{_RELATION}" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def stream(content, entries=""):
    return b"<< /Length %d %s >>\nstream\n%s\nendstream" % (len(content), entries.encode(), content)


def pdf(*pages, picture_bytes=3, to_unicode=None, typed_in=None, locked=False, annotations=(), extra=(), **entries):
    """A page is its text, SCAN, raw drawing commands or a tuple of these. Every page may use one picture of noise.

    `annotations` are the first page's. `extra` objects are numbered from EXTRA. `entries` add to the `catalog`, the
    `form` or the `resources`, and give the `size`; if `inherited`, the pages take those two from their parent.
    """
    mapped = (to_unicode or "").count("<") // 2
    cmap = f"1 begincodespacerange <00> <FF> endcodespacerange {mapped} beginbfchar {to_unicode} endbfchar"
    picture = f"/Subtype /Image /Width 1 /Height {picture_bytes} /ColorSpace /DeviceGray /BitsPerComponent 8"
    annotations = [*annotations, *([text_field("n", typed_in, 72, 100)] if typed_in else [])]
    links = [f"{EXTRA + len(extra) + n} 0 R" for n in range(len(annotations))]
    fields = " ".join(link for link, each in zip(links, annotations, strict=True) if "/Widget" in each)
    first_page = EXTRA + len(extra) + len(annotations)
    kids = " ".join(f"{first_page + 2 * n} 0 R" for n in range(len(pages)))
    symbol = "<< /Type /Font /Subtype /Type1 /BaseFont /Symbol >>"
    resources = f"/Font << /F 3 0 R /S {symbol} /X {EXTRA} 0 R >> /XObject << /P 5 0 R /X {EXTRA} 0 R >>"
    setting = (
        f"/MediaBox [0 0 {entries.get('size', '612 792')}] /Resources << {resources} {entries.get('resources', '')} >>"
    )
    shared, own = (setting, "") if entries.get("inherited") else ("", setting)
    form = f"/Fields [{fields}] /DR << /Font << /F 3 0 R >> >> {entries.get('form', '')}"
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R /AcroForm << {form} >> {entries.get('catalog', '')} >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] {shared} >>",
        f"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica {'/ToUnicode 4 0 R' if to_unicode else ''} >>",
        stream(f"/CIDInit /ProcSet findresource begin begincmap {cmap} endcmap end".encode()),
        stream(random.Random(1).randbytes(picture_bytes), picture),
        f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{hashlib.sha256(b'o').hexdigest()}> /U <{'ab' * 32}> >>",
        *extra,
        *(f"<< /Type /Annot {each} >>" for each in annotations),
    ]
    for page in pages:
        objects.append(
            f"<< /Type /Page /Parent 2 0 R {own} /Contents {len(objects) + 2} 0 R /Annots [{' '.join(links)}] >>"
        )
        objects.append(stream(zlib.compress(_drawing(page)), "/Filter /FlateDecode"))
        links = []
    content, offsets = bytearray(b"%PDF-1.4\n%\x80\xff\xfe\xfd\n"), []
    for number, each in enumerate(objects, 1):
        offsets.append(len(content))
        content += b"%d 0 obj\n%s\nendobj\n" % (number, each if isinstance(each, bytes) else each.encode())
    table = "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    lock = "/Encrypt 6 0 R /ID [<01> <01>]" if locked else ""
    size = len(objects) + 1
    end = f"xref\n0 {size}\n{0:010} 65535 f \n{table}trailer\n<< /Size {size} /Root 1 0 R {lock} >>\n"
    return bytes(content) + f"{end}startxref\n{len(content)}\n%%EOF\n".encode()


def _drawing(page):
    if isinstance(page, tuple):
        return b"\n".join(map(_drawing, page))
    if page is SCAN:
        return b"q 612 0 0 792 0 0 cm /P Do Q"
    if isinstance(page, bytes):
        return page
    lines = " ".join(f"({line}) Tj T*" for line in page.splitlines())
    return f"BT /F 10 Tf 12 TL 72 740 Td {lines} ET".encode()


def at(x, y, text, size=10, font="F"):
    return f"BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET".encode()


def text_field(name, value, x, y, more="/FT /Tx"):
    return f"/Subtype /Widget /T ({name}) /V ({value}) /DA (/F 10 Tf) /Rect [{x} {y - 4} {x + 100} {y + 12}] {more}"


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*pieces, properties=""):
    runs = "".join(piece if piece.startswith("<") else run(piece) for piece in pieces)
    return f"<w:p><w:pPr>{properties}</w:pPr>{runs}</w:p>"


def row(*cells, properties=""):
    inside = "".join(f"<w:tc>{cell if cell.startswith('<') else paragraph(cell)}</w:tc>" for cell in cells)
    return f"<w:tr><w:trPr>{properties}</w:trPr>{inside}</w:tr>"


def table(*rows):
    return f"<w:tbl>{''.join(rows)}</w:tbl>"


def docx(*blocks, main="word/document.xml", **parts):
    """`parts` are the insides of the header, footnotes, styles and so on. A second header is `header2`."""

    def links(targets):
        each = (
            f'<Relationship Id="{kind}" Type="{_RELATION}/{kind.rstrip("23")}" Target="{to}"/>'
            for kind, to in targets.items()
        )
        space = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{"".join(each)}</Relationships>'

    folder, name = main.split("/")
    return zipped(
        {
            "_rels/.rels": links({"officeDocument": main}),
            main: f"<w:document {_SPACES}><w:body>{''.join(blocks)}</w:body></w:document>",
            f"{folder}/_rels/{name}.rels": links({kind: f"{kind}.xml" for kind in parts}),
        }
        | {f"{folder}/{kind}.xml": f"<w:{kind} {_SPACES}>{inside}</w:{kind}>" for kind, inside in parts.items()}
    )


def zipped(entries):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in entries.items():
            archive.writestr(name, text)
    return content.getvalue()


DELETED = "<w:del><w:r><w:delText>30</w:delText></w:r></w:del>"
REDLINED = paragraph("Pay within ", DELETED, f"<w:ins>{run('60')}</w:ins>", " days")
