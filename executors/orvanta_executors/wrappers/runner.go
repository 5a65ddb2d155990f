// Serve a Go script, which is the package inner beside this one.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"syscall"

	"orvanta/inner"
)

type failure struct {
	Name    string   `json:"name"`
	Message string   `json:"message"`
	Stack   string   `json:"stack"`
	Code    string   `json:"code"`
	Classes []string `json:"classes"`
}

var errorType = reflect.TypeOf((*error)(nil)).Elem()

func describe(err error) *failure {
	found := &failure{Name: "Error", Message: err.Error(), Stack: fmt.Sprintf("%+v", err)}
	for link := err; link != nil; link = errors.Unwrap(link) {
		name := strings.TrimPrefix(fmt.Sprintf("%T", link), "*")
		if name != "errors.errorString" && !strings.HasPrefix(name, "fmt.") {
			found.Classes = append(found.Classes, strings.TrimPrefix(name, "inner."))
		}
	}
	if len(found.Classes) > 0 {
		found.Name = found.Classes[0][strings.LastIndex(found.Classes[0], ".")+1:]
	}
	var coded interface{ OrvantaErrorCode() string }
	if errors.As(err, &coded) {
		found.Code = coded.OrvantaErrorCode()
	}
	return found
}

// An untyped number is a float64, as is usual in Go, unless that would round an integer.
func number(text json.Number) any {
	if whole, ok := new(big.Int).SetString(string(text), 10); ok && whole.BitLen() > 53 {
		if whole.IsInt64() {
			return whole.Int64()
		}
		return whole
	}
	value, _ := text.Float64()
	return value
}

func settleNumbers(value reflect.Value) {
	switch value.Kind() {
	case reflect.Interface, reflect.Pointer:
		if value.IsNil() || !value.CanInterface() {
			return
		}
		if text, ok := value.Interface().(json.Number); ok && value.CanSet() {
			value.Set(reflect.ValueOf(number(text)))
		} else {
			settleNumbers(value.Elem())
		}
	case reflect.Slice, reflect.Array:
		for i := 0; i < value.Len(); i++ {
			settleNumbers(value.Index(i))
		}
	case reflect.Struct:
		for i := 0; i < value.NumField(); i++ {
			if value.Field(i).CanSet() {
				settleNumbers(value.Field(i))
			}
		}
	case reflect.Map:
		for _, key := range value.MapKeys() {
			item := reflect.New(value.Type().Elem()).Elem()
			item.Set(value.MapIndex(key))
			settleNumbers(item)
			value.SetMapIndex(key, item)
		}
	}
}

func bind(main reflect.Type, request []byte) ([]reflect.Value, error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(request, &given); err != nil {
		return nil, err
	}
	arguments := make([]reflect.Value, len(inner.OrvantaParameters))
	for i, name := range inner.OrvantaParameters {
		target := reflect.New(main.In(i))
		arguments[i] = target.Elem()
		if raw, ok := given[name]; ok {
			kind := main.In(i).Kind()
			if string(raw) == "null" && (kind <= reflect.Float64 || kind == reflect.String) {
				return nil, fmt.Errorf("parameter %q: null is no %s", name, kind)
			}
			decoder := json.NewDecoder(bytes.NewReader(raw))
			decoder.UseNumber()
			if err := decoder.Decode(target.Interface()); err != nil {
				return nil, fmt.Errorf("parameter %q: %w", name, err)
			}
			settleNumbers(target.Elem())
		}
	}
	return arguments, nil
}

func run(request []byte) (body []byte, failed *failure) {
	defer func() {
		if thrown := recover(); thrown != nil {
			failed = &failure{Name: "Panic", Message: fmt.Sprint(thrown)}
			if err, ok := thrown.(error); ok {
				failed = describe(err)
			}
			stack := string(debug.Stack())
			stack, _, _ = strings.Cut(stack[strings.Index(stack, "\npanic(")+1:], "reflect.Value.call(")
			failed.Stack = stack
		}
	}()
	main := reflect.ValueOf(inner.OrvantaMain)
	arguments, err := bind(main.Type(), request)
	if err != nil {
		return nil, &failure{Name: "ArgumentError", Message: err.Error()}
	}
	call := main.Call
	if main.Type().IsVariadic() {
		call = main.CallSlice
	}
	var results []any
	for _, returned := range call(arguments) {
		kind := returned.Kind()
		if !returned.Type().Implements(errorType) || (kind != reflect.Interface && kind != reflect.Pointer) {
			results = append(results, returned.Interface())
		} else if !returned.IsNil() {
			return nil, describe(returned.Interface().(error))
		}
	}
	var result any = results
	if len(results) == 1 {
		result = results[0]
	}
	if body, err = json.Marshal(result); err != nil {
		return nil, &failure{Name: "ResultError", Message: "the result is not JSON: " + err.Error()}
	}
	return body, nil
}

func main() {
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	requests, replies := bufio.NewReader(os.NewFile(3, "requests")), os.NewFile(4, "replies")
	folder, _ := os.Getwd()
	fmt.Fprint(replies, "up\nloaded {}\n")
	for {
		request, err := requests.ReadBytes('\n')
		if err != nil {
			return
		}
		kind := "result"
		body, failed := run(request)
		if failed != nil {
			kind = "error"
			body, _ = json.Marshal(failed)
		}
		os.Chdir(folder)
		fmt.Fprintf(replies, "%s %s\n", kind, body)
	}
}
