from docs.generate.pages import PAGES, generated

for page in PAGES:
    if (text := generated(page)) != page.read_text(encoding="utf-8"):
        page.write_text(text, encoding="utf-8")
        print(f"Updated {page.name}.")
