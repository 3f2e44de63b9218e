from scripts.reference import generated

for path, content in generated().items():
    path.write_text(content)
