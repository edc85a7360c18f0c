"""Small files in the publishers' layouts."""

import gzip
import io
import json
import zipfile

from graphrec.datasets import movielens
from graphrec.datasets.amazon import FILES

FLAGS = "|0|1|0|0|0|1" + "|0" * 13
MOVIELENS = {
    movielens.OLDEST: (
        b"1\t7\t4\t300\n1\t8\t5\t100\n2\t7\t1\t200\n",
        f'7|"Café" (1995)|01-Jan-1995||url{FLAGS}\n8|unknown|||url|1{"|0" * 18}\n'.encode(
            "latin-1"
        ),
    ),
    movielens.DAT: (
        b"1::7::4::300\n1::8::4.5::100\n2::7::1::200\n",
        '7::"Café" (1995)::Action|Comedy\n8::unknown::(no genres listed)\n'.encode("latin-1"),
    ),
    movielens.CSV: (
        b"userId,movieId,rating,timestamp\n1,7,4.0,300\n1,8,4.5,100\n2,7,1.0,200\n",
        'movieId,title,genres\n7,"""Café"" (1995)",Action|Comedy\n'
        "8,unknown,(no genres listed)\n".encode(),
    ),
}
EVENTS = [("u", "007", 100), ("u", "B2", 200), ("v", "007", 300), ("u", "B2", 400)]
PRODUCTS = {
    2014: [
        {
            "asin": "007",
            "title": "Pen &amp; ink",
            "brand": "NA",
            "price": 1250.0,
            "categories": [["Office", "Pens"], ["Gifts"]],
            "related": {
                "also_bought": ["B2", "gone"],
                "also_viewed": ["B2"],
                "bought_together": ["B2"],
            },
        },
        {"asin": "B2"},
    ],
    2018: [
        {
            "asin": "007",
            "title": "<b>Pen</b> &amp; ink",
            "brand": "NA",
            "price": "$1,200.00 - $1,300.00",
            "category": ["Office", "Pens"],
            "also_buy": ["B2", "gone"],
        },
        {"asin": "B2", "title": '<span class="a"', "price": ".a-box{color:#fff}", "category": []},
    ]
    * 2,
    2023: [
        {
            "parent_asin": "007",
            "title": "Pen & ink",
            "store": "NA",
            "price": 1250,
            "categories": ["Office", "Pens"],
            "bought_together": None,
        },
        {"parent_asin": "B2", "price": None},
    ],
}


def zipped(files, others=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in [*zip(files, MOVIELENS[files], strict=True), *others]:
            archive.writestr(f"release/{name}", content)
    return buffer.getvalue()


def amazon_files(year, subset):
    name = FILES[year][subset].format("Pens")
    if year == 2023:
        lines = [
            "user_id,parent_asin,rating,timestamp",
            *(f"{u},{i},{t / 100},{t}999" for u, i, t in EVENTS),
        ]
    elif subset == "all":
        lines = [
            f"{u},{i},{t / 100},{t}" if year == 2014 else f"{i},{u},{t / 100},{t}"
            for u, i, t in EVENTS
        ]
    else:
        lines = [
            json.dumps(
                {
                    "reviewerID": u,
                    "asin": i,
                    "unixReviewTime": t,
                    "overall": t / 100,
                    "vote": t if t > 100 else "2",
                }
            )
            for u, i, t in EVENTS
        ]
    products = map(repr if year == 2014 else json.dumps, PRODUCTS[year])
    texts = {name: "\n".join(lines), FILES[year]["meta"].format("Pens"): "\n".join(products)}
    return {
        n: gzip.compress(t.encode()) if n.endswith(".gz") else t.encode() for n, t in texts.items()
    }


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name.rpartition("/")[2]
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
