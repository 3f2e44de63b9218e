"""Java, with Maven or Gradle: Spring Boot, Quarkus, and any jar that runs by itself.

The version comes from `.java-version`, `.sdkmanrc`, `system.properties` or the build file.
"""

import re

from previewer.cli.init import versions
from previewer.cli.init.app import GUESSED_PORT, App, Database
from previewer.cli.init.folder import Folder
from previewer.cli.init.services import DATABASE_ADDRESS

_SERIES = (8, 11, 17, 21, 25)  # those with long-term support, which conda-forge keeps
_DEFAULT = "21"
_STATED = re.compile(
    r"<(?:java\.version|maven\.compiler\.(?:release|source|target)|release)>\s*([\d.]+)"
    r"|(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_"
    r"|sourceCompatibility *= *[\"']?)([\d._]+)"
    r"|^\s*java(?:\.runtime\.version)?\s*=\s*([\d.]+)",
    re.MULTILINE,
)
# An embedded database stands where SQLite does for other stacks.
_DRIVERS: dict[Database, str] = {
    "sqlite": r"com\.h2database|hsqldb|sqlite-jdbc",
    "postgres": r"org\.postgresql|jdbc-postgresql",
    "mariadb": "mysql-connector|mariadb-java-client|jdbc-m(ysql|ariadb)",
}


def inspect(folder: Folder) -> App | None:
    if not (manifest := folder.has("pom.xml", "build.gradle", "build.gradle.kts")):
        return None
    build, is_maven = folder.read(manifest), manifest == "pom.xml"
    if "com.android" in build:
        return None
    app = App(folder, "Java", memory=2, tools=[f"openjdk={_version(folder, build)}"])
    wrapper = folder.has("mvnw" if is_maven else "gradlew")
    if not wrapper:
        app.tools.append("maven" if is_maven else "gradle")
    tool = f"bash {wrapper}" if wrapper else "mvn" if is_maven else "gradle"
    output = "target" if is_maven else "build"
    # The largest jar has the dependencies in it.
    run = f'java -jar "$(ls -S {output if is_maven else "build/libs"}/*.jar | sed 1q)"'
    tasks = "--batch-mode -DskipTests clean package" if is_maven else "--no-daemon clean assemble"
    app.databases = [key for key, pattern in _DRIVERS.items() if re.search(pattern, build)]

    if re.search(r"spring-?(framework\.)?boot", build):
        app.kind, run = "Spring Boot", f"SERVER_PORT=$PORT {run}"
        app.env["SERVER_FORWARD_HEADERS_STRATEGY"] = "native"
        _point_at_database(app, build, "SPRING_DATASOURCE_URL", "SPRING_DATASOURCE")
    elif "io.quarkus" in build:
        app.kind = "Quarkus"
        run = f"QUARKUS_HTTP_PORT=$PORT java -jar {output}/quarkus-app/quarkus-run.jar"
        _point_at_database(app, build, "QUARKUS_DATASOURCE_JDBC_URL", "QUARKUS_DATASOURCE")
    elif not is_maven and re.search(r"\bapplication\b", build):
        tasks = "--no-daemon clean installDist"
        run = '"$(find build/install/*/bin -type f ! -name "*.bat")"'
    app.step("build", f"{tool} {tasks}")
    app.serve(run, 8080, None if "$PORT" in run else GUESSED_PORT)
    return app


def _version(folder: Folder, build: str) -> int:
    found = _STATED.search("\n".join([folder.read(".sdkmanrc", "system.properties"), build]))
    stated = versions.pinned(folder, [".java-version"], ["java"]) or "".join(
        found.groups("") if found else ()
    )
    number = versions.number(stated.replace("_", "."), 2) or _DEFAULT
    wanted = int(number.removeprefix("1.").partition(".")[0])
    return next((each for each in _SERIES if each >= wanted), wanted)


def _point_at_database(app: App, build: str, url: str, prefix: str) -> None:
    if not app.databases or app.databases[0] == "sqlite":
        return
    scheme = (
        "postgresql"
        if app.databases[0] == "postgres"
        else "mariadb"
        if "mariadb" in build
        else "mysql"
    )
    app.finds_database = True
    app.env |= {
        url: f"jdbc:{scheme}://{DATABASE_ADDRESS}",
        f"{prefix}_USERNAME": "${PREVIEW_DB_USER}",
        f"{prefix}_PASSWORD": "${PREVIEW_DB_PASSWORD}",
    }
