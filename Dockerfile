# This file and compose.yaml have not been built or run: CI has no container engine.
FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/secondchair \
 && /opt/secondchair/bin/pip install --no-cache-dir --constraint constraints.txt ".[all]"

FROM python:3.14-slim
COPY --from=build /opt/secondchair /opt/secondchair
RUN useradd --uid 10001 --create-home secondchair
USER 10001
WORKDIR /home/secondchair
RUN mkdir -p .local/share/secondchair
VOLUME /home/secondchair/.local/share/secondchair
ENV PATH=/opt/secondchair/bin:$PATH
EXPOSE 8787
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8787/readyz')"]
ENTRYPOINT ["secondchair"]
CMD ["serve", "--host", "0.0.0.0"]
