FROM python:3.13-slim

WORKDIR /build
COPY pyproject.toml README.md LICENSE ./
COPY streammahal streammahal
RUN pip install --no-cache-dir . && useradd --create-home --uid 10001 streammahal

USER 10001
WORKDIR /home/streammahal
# Compiles the kernels into the image, for hosts with the builder's kind of processor.
RUN streammahal demo > /dev/null

ENTRYPOINT ["streammahal"]
CMD ["--help"]
