package inner

type OutOfStock struct{}

func (OutOfStock) Error() string            { return "only 100 are left" }
func (OutOfStock) OrvantaErrorCode() string { return "OUT_OF_STOCK" }

func main(quantity int, cents *int) (int, error) {
	if quantity > 100 {
		return 0, OutOfStock{}
	}
	if cents == nil {
		return quantity * 250, nil
	}
	return quantity * *cents, nil
}
