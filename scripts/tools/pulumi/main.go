// The Kubernetes provider. Its own main package embeds generated files that its Go module lacks;
// Node programs need neither the schema nor the Terraform mapping that they hold.
package main

import (
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

func main() {
	provider.Serve("kubernetes", version.Version, []byte("{}"), []byte("{}"))
}
