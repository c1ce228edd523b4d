# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's or awk's.
# What ARC's real chart renders from values that `inject` has changed, and the examples of the adoption guide.

inject_files() { runner-supervisor inject --image "$SUPERVISOR_IMAGE" "$@"; } # OPTION...

render() { # HELM_OPTION...
    helm template ci "$ARC_DIR/charts/gha-runner-scale-set" --namespace arc-runners --kube-version 1.34.0 "$@"
}

# The chart puts its own variables and mounts after those of the values, and their order means nothing here.
rendered_pod() {
    yq --output-format json 'select(.kind == "AutoscalingRunnerSet") | .spec.template' |
        jq --sort-keys '.spec.containers[0] |= (.env |= sort_by(.name) | .volumeMounts |= sort_by(.name))'
}

expect_protected() { expect 'runners: 1 protected, 0 with faults, 0 in doubt, 0 left out' runner-supervisor inject --check; }

test_values_render_the_pod_that_the_post_renderer_gives_in_every_container_mode() {
    skip_without ARC_DIR
    local mode edit file=$TEST_DIR/values.yaml
    local needed=(--set "githubConfigUrl=https://github.example/my-org,githubConfigSecret=github"
        --set "controllerServiceAccount.name=arc,controllerServiceAccount.namespace=arc")
    local edits=(
        .
        'del(.template)'
        '.template.spec.containers += [{"name": "cache", "image": "a", "command": ["b"], "volumeMounts": [{"name": "dind-sock", "mountPath": "/run"}]}]
            | del(.template.spec.initContainers)'
        '.template.spec.containers += [{"name": "dind", "image": "docker:dind"}]'
        '.githubServerTLS = {"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}, "runnerMountPath": "/certs"}')
    for mode in '' dind kubernetes kubernetes-novolume; do
        for edit in "${edits[@]}"; do
            note "mode '$mode', $edit"
            cat "$TEAM/kubernetes.values.yaml" "$TEAM/values.yaml" | yq "explode(.) | .containerMode.type = \"$mode\" | $edit" >"$file"
            render "${needed[@]}" --values "$file" | inject_files | rendered_pod >"$TEST_DIR/post-renderer.json"
            inject_files --write "$file"
            render "${needed[@]}" --values "$file" >"$TEST_DIR/rendered.yaml"
            rendered_pod <"$TEST_DIR/rendered.yaml" | diff --unified "$TEST_DIR/post-renderer.json" -
            expect_protected <"$TEST_DIR/rendered.yaml"
        done
    done
}

# Writes each code block of the guide whose first line is a comment with a path to that path, below TEST_DIR.
save_the_guides_files() {
    mkdir "$TEST_DIR"/{helm,argo-cd,flux,terraform,kustomize}
    awk -v dir="$TEST_DIR" '/^```/ { file = ""; is_first = 1; next }
        is_first && /^# [-a-z]+\/[.a-z]+$/ { file = dir "/" $2 }
        { is_first = 0 } file { print >file }' docs/adopt.md
}

# Argo CD and Flux do not run here. Each gives Helm the values that are taken from its object below.
test_values_in_each_example_of_the_adoption_guide_render_a_protected_pod() {
    skip_without ARC_DIR
    local chart=$ARC_DIR/charts/gha-runner-scale-set providers=$PWD/target/tools/terraform/plugins guide=$PWD/docs/adopt.md
    save_the_guides_files
    cd "$TEST_DIR" || return
    render --values helm/values.yaml | runner-supervisor inject --check && fail "the control is protected without inject"
    grep '^runner-supervisor inject ' "$guide" | bash -e
    [[ $(<"$guide") == *"$(sed -n '/^template:/,$p' helm/values.yaml)"* ]] || fail "the guide shows another result"

    render --values helm/values.yaml | expect_protected
    yq .spec.source.helm.valuesObject argo-cd/application.yaml | render --values - | expect_protected
    yq 'select(.kind == "HelmRelease") | .spec.values' flux/release.yaml | render --values - | expect_protected

    # Kustomize pulls no chart that is already in this directory.
    mkdir -p kustomize/charts/gha-runner-scale-set-0.14.2
    cp -r "$chart" kustomize/charts/gha-runner-scale-set-0.14.2/
    kubectl kustomize --enable-helm --helm-command "$OLDPWD/target/tools/helm3/bin/helm" kustomize >kustomize/built.yaml
    expect_protected <kustomize/built.yaml

    # The data source helm_template takes the arguments of helm_release, and renders in place of installing.
    sed -i -e 's/^resource "helm_release"/data "helm_template"/' -e "s|oci://[^\"]*|$chart|" terraform/main.tf
    cat >terraform/test.tf <<'E'
terraform {
  required_providers { helm = { source = "registry.terraform.io/hashicorp/helm" } }
}
output "manifest" { value = data.helm_template.runners.manifest }
E
    tofu -chdir=terraform init -no-color -plugin-dir "$providers"
    tofu -chdir=terraform apply -no-color -auto-approve >/dev/null
    tofu -chdir=terraform output -raw manifest | expect_protected
}
