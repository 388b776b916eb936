package rules

// Node is a rule file as a tree, whatever format it was written in.
type Node struct {
	Kind   Kind
	Line   int
	Text   string // of a Scalar, as written: the field that it is in gives it a type
	Quoted bool   // the Scalar was marked as text
	Items  []*Node
	Fields []Field // in the order written, duplicates included
}

// Field is one entry of a Map.
type Field struct {
	Name  string
	Line  int
	Value *Node
}

// Kind is the shape of a Node.
type Kind uint8

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"empty", "a single value", "a list", "a map"}[k]
}

func scalar(text string) *Node { return &Node{Kind: Scalar, Text: text} }
