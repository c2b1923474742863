// Takes one measurement with Argo Rollouts' own web provider.
// It reads {"metric": ..., "args": [...]} from standard input, and prints the measurement as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/argoproj/argo-rollouts/metricproviders/webmetric"
	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	template "github.com/argoproj/argo-rollouts/utils/template"
	"github.com/sirupsen/logrus"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var given struct {
		Metric json.RawMessage
		Args   []v1alpha1.Argument
	}
	check(json.NewDecoder(os.Stdin).Decode(&given))

	var metric v1alpha1.Metric
	resolved := must(template.ResolveQuotedArgs(string(given.Metric), given.Args))
	check(json.Unmarshal([]byte(resolved), &metric))

	provider := webmetric.NewWebMetricProvider(
		*logrus.NewEntry(logrus.New()),
		must(webmetric.NewWebMetricHttpClient(metric)),
		must(webmetric.NewWebMetricJsonParser(metric)),
	)
	check(json.NewEncoder(os.Stdout).Encode(provider.Run(&v1alpha1.AnalysisRun{}, metric)))
}
