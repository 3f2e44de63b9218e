FROM debian
WORKDIR /app
COPY requirements.txt .
RUN . /etc/previewer/image.env && uv venv /venv && \
    uv pip install --no-cache --compile-bytecode --python /venv -r requirements.txt
COPY . .
ENV PATH=/venv/bin:$PATH
CMD ["sh", "start.sh"]
