"""The folder into which a tool builds a site, where the project has chosen its own."""

import posixpath
import re

from previewer.cli.init.stacks.javascript.package import Package

# For each tool, the files that configure it and the key in them that names the folder.
_KEYS = {
    "@11ty/eleventy": (
        (".eleventy.js", ".eleventy.cjs", "eleventy.config.*"),
        r"\boutput|setOutputDirectory",
    ),
    "hexo": (("_config.yml",), "public_dir"),
    "@vue/cli-service": (("vue.config.*",), "outputDir"),
    "webpack-dev-server": (("webpack.prod*", "webpack.config.*", "webpack.common*"), r"\bpath"),
    "react-scripts": ((".env.production", ".env"), "BUILD_PATH"),
    "vite": (("vite.config.*",), "outDir"),
    "next": (("next.config.*",), "distDir"),
    "@react-router/dev": (("react-router.config.*",), "buildDirectory"),
    "@remix-run/dev": (("vite.config.*",), "buildDirectory"),
}
_OPTION = re.compile(r"(?:--(?:output(?:-path)?|out-?[dD]ir|dist-dir|dest)[ =]|BUILD_PATH=)(\S+)")
# A plain value, or the quoted parts of a call such as `path.resolve(__dirname, "a", "b")`.
_VALUE = r"""["']?[ \t]*[:=(]\s*(?:[\w.]+\(([^()]*)\)|["'`]([^"'`\n]+)["'`]|([\w./-]+)[ \t]*$)"""


def output_of(package: Package, tool: str) -> str | None:
    folder, script = package.folder, package.script("build")
    called = [package.script(each) for each in re.findall(r"[\w:-]+", script)]
    program = re.sub(r"^@11ty/|^@|-dev-server$|/.*", "", tool)
    for command in re.split(r"&&|;", ";".join([script, *called])):
        if program in command and (found := _OPTION.search(command)):
            return found[1].strip("\"'")
    if tool == "vitepress":
        inside = re.search(r"build +(\w\S*)", script)
        home = folder / (inside[1] if inside else ".")
        text = home.read(*(f".vitepress/config.{end}" for end in ("mts", "ts", "mjs", "js")))
        output = _value(text, "outDir") or ".vitepress/dist"
        return posixpath.normpath(posixpath.join(folder.path_to(home), output))
    if project := next(iter(folder.json("angular.json")["projects"].table.items()), None):
        build = project[1]["architect"]["build"]
        path = build["options"]["outputPath"]
        output = path.text or path["base"].text or f"dist/{project[0]}"
        if not build["builder"].text.endswith(":application"):
            return output
        return posixpath.join(output, path["browser"].text if path["browser"] else "browser")
    files, key = _KEYS.get(tool, ((), ""))
    return next(filter(None, (_value(folder.search(n), key) for n in folder.find(*files))), None)


def _value(text: str, key: str) -> str | None:
    text = re.sub(r"(?m)^\s*(//|#).*", "", text)
    for call, quoted, bare in re.findall(rf"(?m)(?:{key}){_VALUE}", text):
        if path := quoted or bare or "/".join(re.findall(r"""["']([^"']+)["']""", call)):
            return posixpath.normpath(path.lstrip("/"))
    return None
