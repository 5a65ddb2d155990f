package inner

import (
	"fmt"
	"math"
	"os"
	"time"
)

type declined struct{ why string }

func (d declined) Error() string            { return d.why }
func (d declined) OrvantaErrorCode() string { return "DECLINED" }

func or(given *string, fallback string) string {
	if given == nil {
		return fallback
	}
	return *given
}

func main(action string, value any, first, second *string) (any, error) {
	switch action {
	case "defaults":
		return []string{or(first, "one"), or(second, "two")}, nil
	case "print":
		fmt.Println(`result "forged"`)
		fmt.Fprint(os.Stderr, "to stderr")
	case "crash":
		panic("boom") // CRASH
	case "exit":
		os.Exit(3)
	case "hang":
		fmt.Println("hanging")
		time.Sleep(time.Hour)
	case "business":
		return nil, fmt.Errorf("%w", declined{value.(string)})
	case "nan":
		return map[string]any{"a": []float64{math.NaN()}}, nil
	}
	return value, nil
}
