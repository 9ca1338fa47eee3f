// Writes the Go SDK for the package schema on standard input into the current folder. It does for the tests what
// `pulumi package add` does through a current Go language host, which cannot be built from Go modules alone.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	gen "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var spec schema.PackageSpec
	check(json.NewDecoder(os.Stdin).Decode(&spec))
	pkg, err := schema.ImportSpec(spec, nil, schema.ValidationOptions{})
	check(err)
	pkg.SupportPack = true
	files, err := gen.GeneratePackage("generate-go-sdk", pkg, nil)
	check(err)
	for name, contents := range files {
		check(os.MkdirAll(filepath.Dir(name), 0o755))
		check(os.WriteFile(name, contents, 0o644))
	}
}
