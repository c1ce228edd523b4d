name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  advisories:
    uses: ./.github/workflows/advisories.yml

  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build, and test the very file that is released
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          cargo test --locked --test artifact -- --ignored the_release_binary
          test "$("target/$TARGET/release/runner-supervisor" --version)" = "runner-supervisor ${GITHUB_REF_NAME#v}"
      - name: Add an SBOM
        run: |
          cargo install --locked cargo-cyclonedx@0.5.10
          cargo cyclonedx --format json --target "$TARGET"
          mkdir dist
          cp runner-supervisor.cdx.json "dist/runner-supervisor-$TARGET.cdx.json"
          cp "target/$TARGET/release/runner-supervisor" "dist/runner-supervisor-$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/

  publish:
    needs: [ci, advisories, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
      id-token: write # Sigstore certifies this workflow, so there is no key to keep.
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Helm and cosign
        run: |
          source .ci/tools.sh
          need_conda release kubernetes-helm=4 cosign=3 go-yq=4
          echo "$PWD/target/tools/release/bin" >>"$GITHUB_PATH"
      - name: Package the chart, with this repository's image as its default
        run: |
          version=${GITHUB_REF_NAME#v}
          test "$(yq '.version + " " + .appVersion' deploy/chart/Chart.yaml)" = "$version $version"
          IMAGE=ghcr.io/${GITHUB_REPOSITORY,,} yq --inplace '.image.repository = strenv(IMAGE)' deploy/chart/values.yaml
          helm package deploy/chart --destination dist
      - name: Push and sign one image for both architectures
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for pair in amd64:x86_64 arm64:aarch64; do
            arch=${pair%:*} target=${pair#*:}-unknown-linux-gnu
            # An artifact loses its mode on the way.
            install -D "dist/runner-supervisor-$target" "target/$target/release/runner-supervisor"
            docker build --file docker/supervisor.Dockerfile --platform "linux/$arch" --build-arg "TARGET=$target" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$image-$arch" .
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          digest=$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq --raw-output .digest)
          cosign sign --yes --recursive "${image%:*}@$digest"
      - name: Push and sign the chart
        run: |
          charts=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push dist/runner-supervisor-*.tgz "oci://$charts" 2>&1 | tee pushed
          digest=$(grep -oP '^Digest: \Ksha256:\w+' pushed)
          cosign sign --yes "$charts/runner-supervisor@$digest"
      - name: Publish the binaries, their SBOMs, the chart and the signed checksums
        run: |
          (cd dist && sha256sum runner-supervisor-* >SHA256SUMS)
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
