# One image for the sidecar, semel control and semel store.
#
#   docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/semel:0.1.0 --push .
#
# cmd/semel/internal/image builds the same with no Docker engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /semel ./cmd/semel

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /semel /usr/local/bin/semel
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/semel"]
